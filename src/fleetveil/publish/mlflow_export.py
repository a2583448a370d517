"""Hands the finished cells to MLflow, and keeps a receipt that says whether MLflow is up to date."""

import json
from functools import partial
from typing import TYPE_CHECKING

import yaml

from fleetveil.engine import manifest
from fleetveil.engine.inventory import Inventory
from fleetveil.engine.manifest import FORMAT
from fleetveil.engine.plan import Plan, PlannedCell, stored_plans
from fleetveil.engine.store import Store
from fleetveil.files import digest, locked, write_json
from fleetveil.report import databases
from fleetveil.stages.stage import CELL

if TYPE_CHECKING:
    from fleetveil.report.tracking import TrackedCell

RECEIPT = "mlflow.json"  # In each sweep's folder.


def export(store: Store) -> None:
    """Import every finished cell of the results folder, so that a deleted database is rebuilt whole."""
    from fleetveil.report import tracking

    plans = stored_plans(store)
    planned = {cell.folder: cell for plan in plans for cell in plan.cells}
    inventory = Inventory(store)
    cells = [
        _tracked(planned.get(folder) or _unplanned(store, folder), inventory)
        for folder in store.finished_cells()
        if inventory.manifest(folder)
    ]
    built = {cell.result.name: cell.built for cell in cells}
    remote = databases.remote_uri()
    with locked(store.root / "locks" / "mlflow"):
        run_ids = tracking.export(store.root, cells, partial(_has_whole_copy, store))
        pushed = bool(remote) and tracking.push(remote, store.root, cells)
        for plan in plans:
            names = [cell.name for cell in plan.cells if cell.name in run_ids]
            runs = {name: {"run_id": run_ids[name], "built": built[name]} for name in names}
            receipt = {"format": FORMAT, "remote": digest(remote) if pushed else None, "runs": runs}
            write_json(store.sweep(plan.name) / RECEIPT, receipt)


def is_current(plan: Plan, inventory: Inventory) -> bool:
    """Return whether MLflow's database, and any remote server, have the plan's cells as they are today."""
    store = inventory.store
    remote = databases.remote_uri()
    stored_run_ids = databases.run_ids(store.root)
    try:
        receipt = json.loads((store.sweep(plan.name) / RECEIPT).read_bytes())
        for cell in plan.cells:
            run = receipt["runs"][cell.name]
            if run["built"] != _built(cell, inventory) or run["run_id"] not in stored_run_ids:
                return False
            if not _has_whole_copy(store, run["run_id"]):
                return False
        return not remote or receipt["remote"] == digest(remote)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _unplanned(store: Store, folder: str) -> PlannedCell:
    """Return a cell that its sweep's latest overrides no longer have."""
    config = yaml.safe_load((store.root / folder / "config.yaml").read_bytes())
    return PlannedCell(config, axes={}, folders={CELL: folder}, metrics=[])


def _tracked(cell: PlannedCell, inventory: Inventory) -> "TrackedCell":
    from fleetveil.report.cell import CellResult
    from fleetveil.report.tracking import TrackedCell

    store = inventory.store
    folders = {role: store.root / folder for role, folder in _with_metrics(cell, inventory).items()}
    config = yaml.safe_load((folders[CELL] / "config.yaml").read_bytes())
    result = CellResult(cell.name, "done", "", config, {}, folders, declared=cell.metrics)
    return TrackedCell(result, _built(cell, inventory), store.manifest(cell.folder)["code"])


def _with_metrics(cell: PlannedCell, inventory: Inventory) -> dict[str, str]:
    """Return the whole artifacts, by role, from which a cell's metrics are read."""
    folders = {}
    for role, folder in cell.folders.items():
        found = inventory.manifest(folder)
        if found and (role == CELL or "metrics.json" in found["files"]):
            folders[role] = folder
    return folders


def _built(cell: PlannedCell, inventory: Inventory) -> str:
    """Return when a cell's metrics were last made."""
    manifests = [inventory.manifest(folder) for folder in _with_metrics(cell, inventory).values()]
    return max((found["created"] for found in manifests if found), default="")


def _has_whole_copy(store: Store, run_id: str) -> bool:
    """Return whether a run's artifacts are whole. They are a copy of its cell's folder, manifest and all."""
    return manifest.read_if_whole(store.root / databases.ARTIFACTS / run_id / "artifacts") is not None
