"""MLflow as a view of the files: one run for each cell, however often it is imported."""

import contextlib
import io
import logging
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from fleetveil.report.results import CellResult

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

EXPERIMENT = "fleetveil"
_CELL, _BUILT = "fleetveil.cell", "fleetveil.built"


def database_uri(results: Path) -> str:
    from sqlalchemy import URL

    # SQLAlchemy's versions differ in whether a path is percent-encoded, so it must write its own.
    return URL.create("sqlite", database=str(results / "mlflow.db")).render_as_string()


def export(results: Path, manifests: Mapping[Path, Mapping[str, Any]]) -> None:
    """Imports the cells that are new or were recomputed. The caller keeps other writers out."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    client = MlflowClient(database_uri(results))
    experiment = _experiment(client, results)
    _follow_the_folder(results, client.get_experiment(experiment).artifact_location)
    built = {folder.name: manifest["created"] for folder, manifest in manifests.items()}
    imported, stale = set(), []
    for run in _runs(client, experiment):
        cell = run.data.tags.get(_CELL)
        if cell not in built:
            continue  # The user's own run, or one whose files were removed.
        if run.data.tags.get(_BUILT) == built[cell] and cell not in imported:
            imported.add(cell)
        else:
            stale.append(run)
    _purge(client, results, stale)
    for folder, manifest in manifests.items():
        if folder.name not in imported:
            _import(client, experiment, folder, manifest)


def _experiment(client: "MlflowClient", results: Path) -> str:
    if found := client.get_experiment_by_name(EXPERIMENT):
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    kind = {"mlflow.experimentKind": "custom_model_development"}  # Opens on the table of runs.
    return str(client.create_experiment(EXPERIMENT, (results / "mlartifacts").as_uri(), kind))


def _follow_the_folder(results: Path, recorded: str) -> None:
    """MLflow stores absolute locations. In a copied folder they would lead it to change the original."""
    here = (results / "mlartifacts").as_uri()
    if recorded == here:
        return
    with contextlib.closing(sqlite3.connect(results / "mlflow.db")) as database, database:
        for table, column in [("experiments", "artifact_location"), ("runs", "artifact_uri")]:
            change = f"update {table} set {column} = ?1 || substr({column}, length(?2) + 1)"
            database.execute(f"{change} where substr({column}, 1, length(?2)) = ?2", (here, recorded))


def _runs(client: "MlflowClient", experiment: str) -> Iterator["Run"]:
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs([experiment], run_view_type=ViewType.ALL, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _purge(client: "MlflowClient", results: Path, runs: list["Run"]) -> None:
    """A run that is only marked deleted would stay in the database as a duplicate."""
    if not runs:
        return
    from mlflow.cli import gc

    for run in runs:
        if run.info.lifecycle_stage == "active":
            client.delete_run(run.info.run_id)
    uri, ids = database_uri(results), ",".join(run.info.run_id for run in runs)
    with contextlib.redirect_stdout(io.StringIO()):
        gc.main(["--backend-store-uri", uri, "--tracking-uri", uri, "--run-ids", ids], standalone_mode=False)


def _import(client: "MlflowClient", experiment: str, folder: Path, manifest: Mapping[str, Any]) -> None:
    from mlflow.entities import Metric, Param

    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    cell = CellResult(folder.name, "done", "", config, {}, {"cell": folder})
    now_ms = int(time.time() * 1000)
    metrics = [Metric(name, value, now_ms, 0) for name, value in cell.figures.items()]
    for row in cell.rounds.to_dict("records"):
        step = row.pop("round")
        metrics += [Metric(f"round/{name}", v, now_ms, step) for name, v in row.items() if not math.isnan(v)]
    parameters = []
    for key, value in config.items():
        fields = value if isinstance(value, dict) else {"name": value}
        parameters += [Param(f"{key}.{field}".removesuffix(".name"), str(v)) for field, v in fields.items()]
    tags = {_CELL: folder.name, "fleetveil.code": manifest["code"]}
    run = client.create_run(experiment, run_name=folder.name, tags=tags).info.run_id
    client.log_batch(run, metrics, parameters)
    client.log_artifacts(run, str(folder))
    client.set_terminated(run)
    client.set_tag(run, _BUILT, manifest["created"])  # Last, so that an import cut short is done again.
