"""Hands the finished cells to MLflow, and keeps a receipt that says whether MLflow is up to date."""

import json
from functools import partial
from pathlib import Path

from fleetveil.engine import manifest
from fleetveil.engine.inventory import Inventory
from fleetveil.engine.manifest import FORMAT
from fleetveil.engine.plan import Plan, stored_plans
from fleetveil.engine.store import Store
from fleetveil.files import digest, locked, write_json
from fleetveil.report import databases

RECEIPT = "mlflow.json"  # In each sweep's folder.


def export(store: Store) -> None:
    """Import every finished cell of the results folder, so that a deleted database is rebuilt whole."""
    from fleetveil.report import tracking

    manifests = {store.root / folder: store.manifest(folder) for folder in store.finished_cells()}
    remote = databases.remote_uri()  # It is read now, because MLflow's clean-up overwrites the variable.
    with locked(store.root / "locks" / "mlflow"):
        run_ids = tracking.export(store.root, manifests, partial(_has_whole_copy, store))
        pushed = bool(remote) and tracking.push(remote, store.root, manifests)
        for plan in stored_plans(store):
            runs = {
                cell.name: {
                    "run_id": run_ids[cell.name],
                    "created": manifests[store.root / cell.folder]["created"],
                }
                for cell in plan.cells
                if cell.name in run_ids
            }
            receipt = {"format": FORMAT, "remote": digest(remote) if pushed else None, "runs": runs}
            write_json(store.sweep(plan.name) / RECEIPT, receipt)


def is_current(plan: Plan, inventory: Inventory) -> bool:
    """Return whether MLflow's database, and any remote server, have the plan's cells as they are today."""
    store = inventory.store
    try:
        receipt = json.loads((store.sweep(plan.name) / RECEIPT).read_bytes())
        runs = [receipt["runs"][cell.name] for cell in plan.cells]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    if databases.remote_uri() and receipt["remote"] != digest(databases.remote_uri()):
        return False
    stored_run_ids = databases.run_ids(store.root)
    for cell, run in zip(plan.cells, runs, strict=True):
        built = inventory.manifest(cell.folder)
        if built is None or built["created"] != run["created"]:
            return False
        if run["run_id"] not in stored_run_ids or not _has_whole_copy(store, run["run_id"]):
            return False
    return True


def _has_whole_copy(store: Store, run_id: str) -> bool:
    """Return whether a run's artifacts are whole. They are a copy of its cell's folder, manifest and all."""
    return manifest.read_if_whole(Path(store.root, databases.ARTIFACTS, run_id, "artifacts")) is not None
