"""Who departs when: an episode's background traffic, and its learning vehicles."""

from dataclasses import dataclass

import numpy as np

from fleetveil.streams import simulator_seed, stream
from fleetveil.traffic.scenario import Scenario

EVALUATION_SEEDS = ((1000, 5000), (1001, 5001), (1002, 5002))  # Background, departures (CPQ Appendix G).
TRAINING_BACKGROUNDS, VALIDATION_BACKGROUNDS = 32, 3


@dataclass(frozen=True)
class Demand:
    background: str  # A route file in the scenario's folder.
    origins: list[int]
    departures_s: list[int]
    seed: int  # For SUMO's drivers.


def _shared_equally(scenario: Scenario) -> list[int]:
    return [scenario.origins[at % len(scenario.origins)] for at in range(scenario.vehicles)]


def _departures_s(scenario: Scenario, rng: np.random.Generator) -> list[int]:
    offsets = rng.integers(scenario.settings.departure_window_s, size=scenario.vehicles)
    return (scenario.settings.warmup_s + offsets).tolist()


def assign_origins(scenario: Scenario, seed: int) -> list[int]:
    """Each vehicle's origin for a whole run, shuffled so that its number says nothing about it."""
    return stream(seed, "origins").permutation(_shared_equally(scenario)).tolist()


def evaluation_demands(scenario: Scenario) -> list[Demand]:
    """The same three for every mechanism and seed."""
    return [
        Demand(
            f"evaluation-{background}.rou.xml",
            _shared_equally(scenario),
            _departures_s(scenario, stream(departures, "departures")),
            background,
        )
        for background, departures in EVALUATION_SEEDS
    ]


def validation_demands(scenario: Scenario) -> list[Demand]:
    """Three more, which neither training nor testing sees."""
    rng, origins = stream(0, "validation"), _shared_equally(scenario)
    return [
        Demand(f"validation-{at}.rou.xml", origins, _departures_s(scenario, rng), simulator_seed(rng))
        for at in range(VALIDATION_BACKGROUNDS)
    ]


def random_demand(scenario: Scenario, origins: list[int], rng: np.random.Generator) -> Demand:
    background = f"training-{rng.integers(TRAINING_BACKGROUNDS)}.rou.xml"
    return Demand(background, origins, _departures_s(scenario, rng), simulator_seed(rng))
