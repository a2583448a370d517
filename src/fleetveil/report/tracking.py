"""MLflow as a view of the files: one run for each cell, however often it is imported."""

import contextlib
import logging
import math
import os
import re
import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fleetveil.files import replacing, write_text
from fleetveil.report import databases
from fleetveil.report.cell import CellResult

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, Run

EXPERIMENT = "fleetveil"
# The tags by which a run is known as ours.
_CELL = "fleetveil.cell"
_BUILT = "fleetveil.built"
_OWNER = "fleetveil.results"


@dataclass(frozen=True)
class TrackedCell:
    result: CellResult
    built: str  # When it was last made. A run of another time is stale.
    code: str  # The digest of the source that made it.


def export(
    results: Path, cells: Sequence[TrackedCell], has_artifacts: Callable[[str], bool]
) -> dict[str, str]:
    """Import the cells into the results folder's own database, and return each one's run id by its name.

    `has_artifacts` says of a run id whether its files are whole. The caller keeps other writers out.
    """
    logging.getLogger("mlflow").setLevel(logging.WARNING)
    with contextlib.chdir(results):
        client = _open(results)
        experiment = _experiment(client, EXPERIMENT, (results / databases.ARTIFACTS).as_uri())
        _follow_the_folder(results, client.get_experiment(experiment).artifact_location)
        purge = partial(_purge, client, results)
        return _import_what_is_new(client, experiment, cells, purge, has_artifacts=has_artifacts)


def push(uri: str, results: Path, cells: Sequence[TrackedCell]) -> bool:
    """Import the cells into a remote server, and return whether it took them.

    If it is down the files lose nothing, so that is only said.
    """
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    try:
        client = MlflowClient(uri)
        experiment = _experiment(client, os.environ.get("MLFLOW_EXPERIMENT_NAME") or EXPERIMENT, None)
        _import_what_is_new(client, experiment, cells, partial(_delete, client), _folder_id(results))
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
    """Return a mark of this results folder, because colleagues who share a server have cells of one name."""
    if not (path := results / "mlflow.id").exists():
        write_text(path, uuid.uuid4().hex)
    return path.read_text()


def _open(results: Path) -> "MlflowClient":
    """Return a client of the folder's database. One that this MLflow cannot use is set aside and rebuilt."""
    from mlflow import MlflowClient

    database = results / databases.FILE
    if database.exists() and not databases.is_whole(results):
        _set_aside(database, "damaged", "was damaged")
    if database.exists() and not _has_our_schema(database):
        _set_aside(database, "other-version", "is from another version of MLflow")
    if not database.exists():
        # It is made aside and moved, because a schema that a kill cut short cannot be finished.
        with replacing(database) as draft:
            MlflowClient(databases.local_uri(draft.name)).search_experiments()
    return MlflowClient(databases.local_uri())


def _has_our_schema(database: Path) -> bool:
    from mlflow.store.db.utils import _get_latest_schema_revision

    with contextlib.closing(sqlite3.connect(database)) as connection:
        revisions = connection.execute("select version_num from alembic_version").fetchall()
    return revisions == [(_get_latest_schema_revision(),)]


def _set_aside(database: Path, label: str, why: str) -> None:
    """Keep a database under a name that is free, because it may hold runs and notes of the user's own."""
    kept = database.with_name(f"mlflow.{label}.db")
    number = 1
    while kept.exists():
        number += 1
        kept = database.with_name(f"mlflow.{label}-{number}.db")
    database.rename(kept)
    print(f"{database} {why}. It is kept as {kept.name}, and rebuilt from the cells.", flush=True)


def _import_what_is_new(
    client: "MlflowClient",
    experiment: str,
    cells: Sequence[TrackedCell],
    remove: Callable[[list["Run"]], None],
    owner: str = "local",
    has_artifacts: Callable[[str], bool] = lambda run_id: True,
) -> dict[str, str]:
    """Give each cell one current run, and return the runs' ids by the cells' names."""
    built = {cell.result.name: cell.built for cell in cells}
    run_ids: dict[str, str] = {}
    stale = []
    for run in _runs(client, experiment):
        name = run.data.tags.get(_CELL)
        if name not in built or run.data.tags.get(_OWNER) != owner:
            continue  # The user's own run, a colleague's, or one whose files were removed.
        is_current = run.data.tags.get(_BUILT) == built[name] and has_artifacts(run.info.run_id)
        if is_current and name not in run_ids:
            run_ids[name] = run.info.run_id
        else:
            stale.append(run)
    remove(stale)
    for cell in cells:
        if cell.result.name not in run_ids:
            run_ids[cell.result.name] = _import(client, experiment, cell, owner)
    return run_ids


def _experiment(client: "MlflowClient", name: str, location: str | None) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage != "active":
            client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)
    kind = {"mlflow.experimentKind": "custom_model_development"}  # Opens on the table of runs.
    return str(client.create_experiment(name, location, kind))


def _follow_the_folder(results: Path, recorded: str) -> None:
    """Point MLflow's absolute locations here. In a copied folder they would lead it to the original."""
    here = (results / databases.ARTIFACTS).as_uri()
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
    """Erase runs, because one that is only marked deleted would stay in the database as a duplicate."""
    _delete(client, runs)
    for run in runs:
        # `mlflow gc --run-ids` would also erase every experiment that the user has put in the bin.
        client._tracking_client.store._hard_delete_run(run.info.run_id)
        shutil.rmtree(results / databases.ARTIFACTS / run.info.run_id, ignore_errors=True)


def _legal(name: str) -> str:
    """Return a name without the characters that MLflow refuses. A plug-in's metric may have any."""
    return re.sub(r"[^\w -]", "_", name)[:200]


def _import(client: "MlflowClient", experiment: str, cell: TrackedCell, owner: str) -> str:
    """Log one cell as a run, and return the run's id."""
    result = cell.result
    tags = {_CELL: result.name, _OWNER: owner, "fleetveil.code": cell.code}
    run_id = str(client.create_run(experiment, run_name=result.name, tags=tags).info.run_id)
    client.log_batch(run_id, _metrics(result), _parameters(result))
    client.log_artifacts(run_id, str(result.folders["cell"]))
    client.set_terminated(run_id)
    client.set_tag(run_id, _BUILT, cell.built)  # This comes last, so that an import cut short is done again.
    return run_id


def _metrics(cell: CellResult) -> list["Metric"]:
    """Return the cell's own metrics, and under `round/` those of each round."""
    from mlflow.entities import Metric

    now_ms = int(time.time() * 1000)
    metrics = [Metric(_legal(name), value, now_ms, 0) for name, value in cell.metrics.items()]
    for row in cell.rounds.to_dict("records"):
        round_ = row.pop("round")
        for name, value in row.items():
            if value is not None and not math.isnan(value):
                metrics.append(Metric(f"round/{_legal(name)}", value, now_ms, round_))
    return metrics


def _parameters(cell: CellResult) -> list["Param"]:
    """Return the config under the keys of its overrides, such as `mechanism` and `mechanism.epsilon`."""
    from mlflow.entities import Param

    parameters = []
    for key, part in cell.config.items():
        if not isinstance(part, dict):
            parameters.append(Param(key, str(part)))
            continue
        for field, value in part.items():
            parameters.append(Param(key if field == "name" else f"{key}.{field}", str(value)))
    return parameters
