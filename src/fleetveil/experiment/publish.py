"""Hands a sweep's files to the report and to MLflow."""

from fleetveil.experiment.plan import Plan
from fleetveil.experiment.status import status
from fleetveil.experiment.store import Store
from fleetveil.files import locked

REVISION = 1  # Raise it when the same cells give another report.


def write_report(plan: Plan, store: Store) -> None:
    from fleetveil.report import page, summary
    from fleetveil.report.results import CellResult, SweepResult

    cells = []
    for cell in plan.cells:
        now = status(plan, store, cell)
        folders = {role: store.root / f for role, f in cell.folders.items() if store.is_finished(f)}
        cells.append(CellResult(cell.name, now.state, now.detail, cell.config, cell.axes, folders))
    sweep = SweepResult(plan.name, plan.description, plan.axes, cells)
    summary.write(sweep, store.sweep(plan.name) / "summary.csv")
    page.write(sweep, store.sweep(plan.name) / "report.html")


def export_to_mlflow(store: Store) -> None:
    """Every finished cell of the results folder, so that a deleted database is rebuilt whole."""
    from fleetveil.report import tracking

    folders = [
        folder for folder in sorted(store.root.glob("cells/*")) if store.is_finished(f"cells/{folder.name}")
    ]
    with locked(store.root / "locks" / "mlflow"):
        tracking.export(store.root, {folder: store.manifest(f"cells/{folder.name}") for folder in folders})
