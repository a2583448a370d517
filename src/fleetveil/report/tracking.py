"""MLflow as a view of the files: one run for each cell, however often it is imported."""

import contextlib
import io
import logging
import math
import os
import re
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from fleetveil.files import replacing, write_text
from fleetveil.report import databases
from fleetveil.report.results import CellResult

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

EXPERIMENT = "fleetveil"
_CELL, _BUILT, _OWNER = "fleetveil.cell", "fleetveil.built", "fleetveil.results"
Manifests = Mapping[Path, Mapping[str, Any]]  # By the cell's folder.


def export(results: Path, manifests: Manifests) -> None:
    """Into the results folder's own database. The caller keeps other writers out."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not databases.is_whole(results):
        _create(results)
    client = MlflowClient(databases.local_uri(results))
    experiment = _experiment(client, EXPERIMENT, (results / "mlartifacts").as_uri())
    _follow_the_folder(results, client.get_experiment(experiment).artifact_location)
    _import_what_is_new(client, experiment, manifests, partial(_purge, client, results))


def push(uri: str, results: Path, manifests: Manifests) -> bool:
    """To a remote server. If it is down the files lose nothing, so this only says so."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    try:
        client = MlflowClient(uri)
        experiment = _experiment(client, os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT, None)
        _import_what_is_new(client, experiment, manifests, partial(_delete, client), _folder_id(results))
    except Exception as error:  # Each kind of artifact store raises its own.
        reason = re.sub(r"//[^/@\s]*@", "//", str(error))[:200]  # Without a password.
        print(
            f"The MLflow server in MLFLOW_TRACKING_URI did not take the results ({reason}). They are safe "
            "in the results folder, and the next run imports them.",
            flush=True,
        )
        return False
    return True


def _folder_id(results: Path) -> str:
    """Colleagues who share a server have cells of the same name."""
    if not (path := results / "mlflow.id").exists():
        write_text(path, uuid.uuid4().hex)
    return path.read_text()


def _create(results: Path) -> None:
    """Aside and then moved, since a schema that a kill cut short can be neither used nor finished."""
    from mlflow import MlflowClient

    if (database := results / databases.FILE).exists():
        database.replace(results / "mlflow.damaged.db")
        print(
            f"{database} was damaged. It is kept as mlflow.damaged.db, and rebuilt from the cells.",
            flush=True,
        )
    with replacing(database) as draft:
        MlflowClient(databases.local_uri(results, draft.name)).search_experiments()


def _import_what_is_new(
    client: "MlflowClient",
    experiment: str,
    manifests: Manifests,
    remove: Callable[[list["Run"]], None],
    owner: str = "local",
) -> None:
    built = {folder.name: manifest["created"] for folder, manifest in manifests.items()}
    imported, stale = set(), []
    for run in _runs(client, experiment):
        cell = run.data.tags.get(_CELL)
        if cell not in built or run.data.tags.get(_OWNER) != owner:
            continue  # The user's own run, a colleague's, or one whose files were removed.
        if run.data.tags.get(_BUILT) == built[cell] and cell not in imported:
            imported.add(cell)
        else:
            stale.append(run)
    remove(stale)
    for folder, manifest in manifests.items():
        if folder.name not in imported:
            _import(client, experiment, folder, manifest, owner)


def _experiment(client: "MlflowClient", name: str, location: str | None) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    kind = {"mlflow.experimentKind": "custom_model_development"}  # Opens on the table of runs.
    return str(client.create_experiment(name, location, kind))


def _follow_the_folder(results: Path, recorded: str) -> None:
    """MLflow stores absolute locations. In a copied folder they would lead it to change the original."""
    here = (results / "mlartifacts").as_uri()
    if recorded == here:
        return
    with contextlib.closing(sqlite3.connect(results / databases.FILE)) as database, database:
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


def _delete(client: "MlflowClient", runs: list["Run"]) -> None:
    for run in runs:
        if run.info.lifecycle_stage == "active":
            client.delete_run(run.info.run_id)


def _purge(client: "MlflowClient", results: Path, runs: list["Run"]) -> None:
    """A run that is only marked deleted would stay in the database as a duplicate."""
    if not runs:
        return
    from mlflow.cli import gc

    _delete(client, runs)
    uri, ids = databases.local_uri(results), ",".join(run.info.run_id for run in runs)
    with contextlib.redirect_stdout(io.StringIO()):
        gc.main(["--backend-store-uri", uri, "--tracking-uri", uri, "--run-ids", ids], standalone_mode=False)


def _legal(name: str) -> str:
    """MLflow refuses other characters, and a plug-in's figure may be called anything."""
    return re.sub(r"[^\w -]", "_", name)[:200]


def _import(
    client: "MlflowClient", experiment: str, folder: Path, manifest: Mapping[str, Any], owner: str
) -> None:
    from mlflow.entities import Metric, Param

    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    cell = CellResult(folder.name, "done", "", config, {}, {"cell": folder})
    now_ms = int(time.time() * 1000)
    metrics = [Metric(_legal(name), value, now_ms, 0) for name, value in cell.metrics.items()]
    for row in cell.rounds.to_dict("records"):
        step = row.pop("round")
        metrics += [
            Metric(f"round/{_legal(name)}", v, now_ms, step)
            for name, v in row.items()
            if v is not None and not math.isnan(v)
        ]
    parameters = []
    for key, value in config.items():
        fields = value if isinstance(value, dict) else {"name": value}
        parameters += [Param(f"{key}.{field}".removesuffix(".name"), str(v)) for field, v in fields.items()]
    tags = {_CELL: folder.name, _OWNER: owner, "fleetveil.code": manifest["code"]}
    run = client.create_run(experiment, run_name=folder.name, tags=tags).info.run_id
    client.log_batch(run, metrics, parameters)
    client.log_artifacts(run, str(folder))
    client.set_terminated(run)
    client.set_tag(run, _BUILT, manifest["created"])  # Last, so that an import cut short is done again.
