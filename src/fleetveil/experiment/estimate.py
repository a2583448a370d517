"""How long the steps of a plan will take, and how much they will store."""

from collections.abc import Iterable
from dataclasses import dataclass

from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan, PlannedCell
from fleetveil.experiment.schema import Config
from fleetveil.experiment.store import Store
from fleetveil.privacy.protocol import LocalMechanism
from fleetveil.traffic.scenario import preview

# Seconds on one core of the machine in docs/performance.md, at the paper's size.
_STAGE_S = {
    "program": 12.0,
    "scenario": 7.0,
    "contacts": 12.0,
    "attack": 4.0,
    "account": 2.0,
    "audit": 4.0,
    "calibration": 4.0,
    "cell": 0.7,
}
_SURVEY_S, _START_S, _EPISODE_S, _GRADIENT_STEPS_S, _NS3_S_PER_MB = 22.0, 4.0, 0.15, 0.05, 0.42
_PAPER_CLIENTS, _PAPER_PARAMETERS = 50, 29_653
_STAGE_BYTES = {"program": 400_000, "scenario": 2_000_000, "contacts": 1_000_000}


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float


def training_cost(cell: PlannedCell) -> Cost:
    config = Config.parse(cell.config)
    clients, rounds = config.federation.clients, config.federation.rounds
    parameters, mechanism = config.task.parameters(preview(config.scenario.map)), config.mechanism
    model_bytes = 4 * parameters
    upload_bytes = (
        mechanism.payload_bytes(parameters) if isinstance(mechanism, LocalMechanism) else model_bytes
    )
    crowd = clients / _PAPER_CLIENTS
    episode_s = _EPISODE_S * (0.3 + 0.7 * crowd)  # Background traffic costs the same for any fleet.
    episodes = getattr(config.task, "episodes", 0)
    round_s = (
        episodes + 3
    ) * episode_s + episodes * _GRADIENT_STEPS_S * crowd * parameters / _PAPER_PARAMETERS
    if config.link.program:
        round_s += 2 * episode_s
    if config.link.program == "ns3":
        round_s += _NS3_S_PER_MB * clients * (model_bytes + upload_bytes) / 1e6
    stored = 2 * (model_bytes + 100 * clients * rounds)
    if config.records:
        stored += rounds * (model_bytes + clients * upload_bytes)
    return Cost(_START_S + rounds * round_s, stored)


def costs(plan: Plan, store: Store, steps: Iterable[Step]) -> dict[str, Cost]:
    """By folder. Cells that this machine has already trained correct the times."""
    by_folder = {folder: cell for cell in plan.cells for folder in cell.folders.values()}
    trained = [cell for cell in plan.cells[:50] if store.is_finished(cell.folders["train"])]
    predicted_s = sum(training_cost(cell).seconds for cell in trained)
    measured_s = sum(_START_S + store.manifest(cell.folders["train"])["rounds_s"] for cell in trained)
    slowness = measured_s / predicted_s if trained else 1.0
    found = {}
    for step in steps:
        if step.stage == "train":
            cost = training_cost(by_folder[step.folder])
            begun = store.progress(step)
            found[step.folder] = Cost(begun["left_s"] if begun else cost.seconds * slowness, cost.bytes)
        else:
            surveyed = step.stage == "contacts" and step.reads["link"]["name"] == "replay"
            found[step.folder] = Cost(
                _STAGE_S[step.stage] + surveyed * _SURVEY_S, _STAGE_BYTES.get(step.stage, 5e3)
            )
    return found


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
    each = costs(plan, store, pending.values()).values()
    time_ = duration(wall_s([cost.seconds for cost in each], cores))
    disk = size(sum(cost.bytes for cost in each))
    return f"{line}, about {time_} on {cores} core{'s' * (cores > 1)} and {disk} of disk."
