"""Where each cell stands, read from the files alone."""

from dataclasses import dataclass
from typing import Literal

from fleetveil.engine.plan import PlannedCell
from fleetveil.engine.store import Store, stage_of
from fleetveil.files import is_locked, read_json


@dataclass(frozen=True)
class Status:
    state: Literal["done", "diverged", "running", "failed", "interrupted", "pending"]
    detail: str = ""


def status(store: Store, cell: PlannedCell) -> Status:
    """Return the state of a cell, with its round or the reason for its failure."""
    if store.is_finished(cell.folder):
        # A stage that only the report reads can fail after the cell is assembled.
        for folder in cell.folders.values():
            reason = failure(store, folder)
            if reason and not store.is_finished(folder):
                return Status("failed", reason)
        rounds = cell.config["federation"]["rounds"]
        diverged = read_json(store.root / cell.folder / "training.json")["diverged"]
        return Status("diverged" if diverged else "done", f"round {rounds}/{rounds}")
    at_rest = Status("pending")
    for folder in cell.folders.values():
        if store.is_finished(folder):
            continue
        progress = store.progress(folder)
        if is_locked(store.lock(folder)):
            return Status("running", str(progress or stage_of(folder)))
        if reason := failure(store, folder):
            return Status("failed", reason)
        if progress and at_rest.state == "pending":
            at_rest = Status("interrupted", f"round {progress.round}/{progress.rounds}")
    return at_rest


def failure(store: Store, folder: str) -> str | None:
    """Return why an artifact's last job failed, and where its log is, or None if it did not fail."""
    try:
        reason = store.error(folder).read_text(encoding="utf-8")
    except FileNotFoundError:
        return None
    return f"{reason} See {store.log(folder).relative_to(store.root)} in the results folder."
