"""How long the steps of a plan will take, and how much they will store."""

from collections.abc import Iterable

from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.store import Store


def seconds(plan: Plan, store: Store, steps: Iterable[Step]) -> list[float]:
    """Cells that this machine has already trained correct the times."""
    trained = [f for cell in plan.cells[:50] if store.is_finished(f := cell.folders["train"])]
    manifests = map(store.manifest, trained)
    measured_s = sum(max(manifest["wall_s"], manifest["rounds_s"]) for manifest in manifests)
    slowness = measured_s / sum(plan.steps[folder].cost["seconds"] for folder in trained) if trained else 1.0

    def left_s(step: Step) -> float:
        if step.stage != "train":
            return step.cost["seconds"]
        return begun["left_s"] if (begun := store.progress(step)) else step.cost["seconds"] * slowness

    return [left_s(step) for step in steps]


def wall_s(seconds: list[float], cores: int) -> float:
    """A job uses one core, so the longest is a floor."""
    return max(sum(seconds) / cores, *seconds, 0.0)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def size(bytes_: float) -> str:
    return f"{bytes_ / 1e9:.1f} GB" if bytes_ >= 1e9 else f"{max(bytes_ / 1e6, 1):.0f} MB"


def describe(plan: Plan, store: Store, cores: int) -> str:
    """One line on what a run of the plan would do."""
    pending = plan.to_run(store)
    cells = sum(step.stage == "cell" for step in pending.values())
    line = f"{plan.name}: {cells} of {len(plan.cells)} cells to run"
    if not pending:
        return f"{line}."
    time_ = duration(wall_s(seconds(plan, store, pending.values()), cores))
    disk = size(sum(step.cost["bytes"] for step in pending.values()))
    return f"{line}, about {time_} on {cores} core{'s' * (cores > 1)} and {disk} of disk."
