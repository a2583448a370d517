"""Where each cell stands, read from the files alone."""

import time
from dataclasses import dataclass

from fleetveil.experiment import estimate
from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan, PlannedCell
from fleetveil.experiment.store import PROGRESS, Store
from fleetveil.files import is_locked, read_json, write_json

ERROR = "error.txt"
_PRINT_INTERVAL_S = 15


@dataclass(frozen=True)
class Status:
    state: str  # done, diverged, running, failed, interrupted or pending
    detail: str = ""


def status(plan: Plan, store: Store, cell: PlannedCell) -> Status:
    rounds = cell.config["federation"]["rounds"]
    if store.is_finished(cell.folders["cell"]):
        diverged = read_json(store.root / cell.folders["cell"] / "training.json")["diverged"]
        return Status("diverged" if diverged else "done", f"round {rounds}/{rounds}")
    unfinished = [plan.steps[folder] for folder in cell.folders.values() if not store.is_finished(folder)]
    progress = store.progress(plan.steps[cell.folders["train"]])
    for step in unfinished:
        if is_locked(store.lock(step)):
            if step.stage == "train" and progress:
                return Status("running", _in_words(progress))
            return Status("running", step.stage)
        if (error := store.work(step) / ERROR).exists():
            log = store.log(step).relative_to(store.root)
            return Status("failed", f"{error.read_text(encoding='utf-8')} See {log}.")
    return Status("interrupted", f"round {progress['round']}/{rounds}") if progress else Status("pending")


class Progress:
    """Told of each finished round. Keeps a file for `fleetveil cells`, and prints now and then."""

    def __init__(self, plan: Plan, store: Store, step: Step, rounds: int, cores: int) -> None:
        self._plan, self._store, self._step, self._rounds, self._cores = plan, store, step, rounds, cores
        self._printed_at = -float("inf")

    def __call__(self, seconds: list[float]) -> None:
        recent = seconds[-3:]  # Rounds get quicker as the fleet stops wandering.
        left_s = (self._rounds - len(seconds)) * sum(recent) / len(recent)
        progress = {"round": len(seconds), "rounds": self._rounds, "left_s": left_s}
        write_json(self._store.work(self._step) / PROGRESS, progress)
        if time.monotonic() - self._printed_at >= _PRINT_INTERVAL_S:
            self._printed_at = time.monotonic()
            left = estimate.seconds(self._plan, self._store, self._plan.to_run(self._store).values())
            sweep = estimate.duration(estimate.wall_s(left, self._cores))
            cell, seed = self._plan.cell_with(self._step.folder), self._step.reads["seed"]
            name = cell.name if cell.config["seed"] == seed else f"{cell.name}, shadow seed {seed}"
            print(f"{name}: {_in_words(progress)} (all cells: about {sweep})", flush=True)


def _in_words(progress: dict[str, float]) -> str:
    return f"round {progress['round']}/{progress['rounds']}, {estimate.duration(progress['left_s'])} left"
