"""Hands a sweep's files to the report and to MLflow."""

import math
from typing import TYPE_CHECKING

from fleetveil.experiment.ledger import Ledger
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.status import status
from fleetveil.experiment.store import Store
from fleetveil.files import digest, locked, write_text
from fleetveil.privacy.secure.gate import Refused
from fleetveil.report import databases

if TYPE_CHECKING:
    from fleetveil.report.results import SweepResult

REVISION = 1  # Raise it when the same cells give another report.
_PUSHED = "stamps/mlflow-remote"


def gather(plan: Plan, store: Store) -> "SweepResult":
    from fleetveil.report.results import CellResult, SweepResult

    cells = []
    for cell in plan.cells:
        now = status(plan, store, cell)
        folders = {role: store.root / f for role, f in cell.folders.items() if store.is_finished(f)}
        try:
            released = Ledger.open(store.ledger(cell.folders["train"])).eps_run
        except Refused:  # What was released is then unknown, and at most everything.
            released = math.inf
        cells.append(CellResult(cell.name, now.state, now.detail, cell.config, cell.axes, folders, released))
    return SweepResult(plan.name, plan.description, plan.axes, cells, plan.select)


def write_report(plan: Plan, store: Store) -> None:
    from fleetveil.report import export, page, summary

    sweep = gather(plan, store)
    summary.write(sweep, store.sweep(plan.name) / "summary.csv")
    export.clear(store.sweep(plan.name))
    page.write(sweep, store.sweep(plan.name))


def rewrite_reports(store: Store, train: str) -> None:
    """Of every sweep that reads this training run."""
    for plan in store_plans(store):
        if any(train in cell.folders.values() for cell in plan.cells):
            write_report(plan, store)


def store_plans(store: Store) -> list[Plan]:
    return [Plan.load(path) for path in sorted(store.root.glob("sweeps/*/plan.json"))]


def mlflow_is_current(store: Store) -> bool:
    """Whether the local database is whole, and any remote server took the last import."""
    stamp = store.root / _PUSHED
    pushed = not databases.remote_uri() or (
        stamp.exists() and stamp.read_text() == digest(databases.remote_uri())
    )
    return pushed and databases.is_whole(store.root)


def export_to_mlflow(store: Store) -> None:
    """Every finished cell of the results folder, so that a deleted database is rebuilt whole."""
    from fleetveil.report import tracking

    folders = [
        folder for folder in sorted(store.root.glob("cells/*")) if store.is_finished(f"cells/{folder.name}")
    ]
    manifests = {folder: store.manifest(f"cells/{folder.name}") for folder in folders}
    uri = databases.remote_uri()  # Now, since MLflow's clean-up overwrites the variable.
    with locked(store.root / "locks" / "mlflow"):
        (store.root / _PUSHED).unlink(missing_ok=True)
        tracking.export(store.root, manifests)
        if uri and tracking.push(uri, store.root, manifests):
            write_text(store.root / _PUSHED, digest(uri))
