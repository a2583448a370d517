"""A step's time, disk and memory, roughly, on one core of the machine in docs/performance.md.

The constants lie at or above the `wall_s` and `peak_mb` of real manifests, which docs/cluster.md lists.
"""

import math
from collections.abc import Mapping

from fleetveil.experiment.keys import Step
from fleetveil.experiment.schema import Config
from fleetveil.federation import model_codec
from fleetveil.traffic.scenario import preview

_USUAL = {  # Seconds, bytes and MB.
    "program": (20.0, 4e5, 900),
    "download": (60.0, 2e8, 700),
    "data": (8.0, 3e7, 900),
    "scenario": (12.0, 2e6, 350),
    "contacts": (12.0, 1e6, 500),
    "attack": (4.0, 2e4, 400),
    "account": (2.0, 5e3, 400),
    "audit": (7.0, 5e3, 500),
    "calibration": (5.0, 5e3, 400),
    "cell": (0.7, 5e3, 100),
}
_SURVEY_S, _START_S, _EPISODE_S, _NS3_S_PER_MB = 30.0, 4.0, 0.3, 0.4
_NS3_MB = 200
_LETTER_S = {"real": 1.5e-3, "counted": 4e-5}
_PAPER_CLIENTS, _PAPER_ROAD_M = 50, 5374
# A task that does not drive holds its data in memory, and its own figure for a round is a best case.
_DRIVEN_MB, _UNDRIVEN_MB, _UNDRIVEN_SLOWNESS = 600, 800, 2.7
# A cluster job also starts Snakemake twice, on a node that may be slower, from a shared disk.
_MEMORY_MARGIN, _LAUNCH_MB, _TIME_MARGIN, _LAUNCH_S = 1.25, 500, 3.0, 120.0


def of(step: Step, config: Config) -> dict[str, float]:
    seconds, bytes_, memory_mb = _training(config) if step.stage == "train" else _USUAL[step.stage]
    if step.stage == "contacts" and config.link.reads_contacts:
        seconds += _SURVEY_S
    if step.stage == "data" and (centroids := step.reads.get("centroids")):
        seconds, memory_mb = 0.2 * centroids, 1000 + 0.75 * centroids * step.reads["pools"] ** 2
    if step.stage == "attack":
        values = config.federation.clients * config.publics()[0].parameters
        logs = 1 + len(config.attack.shadows(config.seed))
        seconds += 1e-7 * values * config.federation.rounds * logs
        memory_mb += 2e-4 * values
    return {"seconds": round(seconds, 1), "bytes": round(bytes_), "memory_mb": round(memory_mb)}


def of_publishing(cells: int) -> dict[str, float]:
    """The report, or the export to MLflow."""
    return {"seconds": 20.0 + 0.5 * cells, "memory_mb": 600.0 + cells}


def request_mb(cost: Mapping[str, float], attempt: int) -> int:
    return math.ceil(_MEMORY_MARGIN * cost["memory_mb"] + _LAUNCH_MB) * attempt


def request_minutes(cost: Mapping[str, float], attempt: int) -> int:
    return math.ceil((_TIME_MARGIN * cost["seconds"] + _LAUNCH_S) / 60) << (attempt - 1)


def _training(config: Config) -> tuple[float, float, float]:
    federation, public, mechanism = config.federation, config.publics()[0], config.mechanism
    clients, model_bytes, upload_bytes = (
        federation.clients,
        4 * public.parameters,
        mechanism.upload_bytes(public),
    )
    downlink_bytes = model_codec.payload_bytes(public.parameters, federation.model_bits)
    phases = 1 + len(mechanism.round_phases())
    round_s = config.task.round_s(clients, public.parameters) * (1 if config.driven else _UNDRIVEN_SLOWNESS)
    round_s += clients * phases * (_LETTER_S[federation.cryptography] + 2e-9 * upload_bytes)
    if config.driven:
        # Background traffic costs the same for any fleet, and more where its trips are longer.
        size = (sum(preview(config.scenario.map).length_m) / _PAPER_ROAD_M) ** 0.7
        episodes = (getattr(config.task, "episodes", 0) + 3 / federation.evaluate_every) * config.task.drives
        episodes += phases * bool(config.link.program)
        round_s += episodes * _EPISODE_S * size * (0.3 + 0.7 * clients / _PAPER_CLIENTS)
    if config.link.program == "ns3":
        round_s += _NS3_S_PER_MB * clients * (downlink_bytes + upload_bytes) / 1e6
    stored = 2 * (model_bytes + 10 * clients * phases * federation.rounds)
    stored += federation.rounds * (model_bytes + clients * upload_bytes) * config.records
    stored += federation.rounds * 2 * upload_bytes * bool(mechanism.trustee_ids())
    memory_mb = (_DRIVEN_MB if config.driven else _UNDRIVEN_MB) + clients * (
        6e-5 * public.parameters + 4 * config.task.drives + 2e-4 * phases * federation.rounds
    )
    memory_mb += _NS3_MB * (config.link.program == "ns3")
    return _START_S + federation.rounds * round_s, stored, memory_mb
