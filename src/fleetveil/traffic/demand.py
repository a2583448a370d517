"""Who departs when: SUMO's random background trips, and the learning vehicles."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fleetveil.streams import simulator_seed, stream
from fleetveil.traffic import programs
from fleetveil.traffic.roads import NETWORK
from fleetveil.traffic.scenario import Scenario

EVALUATION_SEEDS = ((1000, 5000), (1001, 5001), (1002, 5002))  # Background, departures (CPQ Appendix G).
TRAINING_BACKGROUNDS = 32


@dataclass(frozen=True)
class Demand:
    background: str  # A route file in the scenario's folder.
    origins: list[int]
    departures_s: list[int]
    seed: int  # For SUMO's drivers.


def build_background(scenario: Scenario) -> None:
    for seed, _ in EVALUATION_SEEDS:
        _write_backgrounds(scenario, seed, [f"evaluation-{seed}.rou.xml"])
    _write_backgrounds(scenario, 0, [f"training-{at}.rou.xml" for at in range(TRAINING_BACKGROUNDS)])


def _write_backgrounds(scenario: Scenario, seed: int, names: list[str]) -> None:
    """Cuts one long run of randomTrips into episodes, since starting it costs more than an episode."""
    folder, horizon_s = scenario.folder, scenario.settings.horizon_s
    trips, routes = Path("all.trips.xml"), Path("all.rou.xml")
    programs.run(
        "randomTrips.py",
        *("-n", NETWORK, "-o", trips, "-r", routes, "--seed", seed, "--validate"),
        *("--end", horizon_s * len(names), "--period", scenario.settings.background_period_s),
        folder=folder,
    )
    episodes = [ElementTree.Element("routes") for _ in names]
    for vehicle in ElementTree.parse(folder / routes).iterfind("vehicle"):
        episode, depart_s = divmod(float(vehicle.attrib["depart"]), horizon_s)
        vehicle.set("depart", f"{depart_s:.2f}")
        if episode < len(episodes):
            episodes[int(episode)].append(vehicle)
    for name, element in zip(names, episodes, strict=True):
        ElementTree.ElementTree(element).write(folder / name)
    (folder / trips).unlink()
    (folder / routes).unlink()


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


def random_demand(scenario: Scenario, origins: list[int], rng: np.random.Generator) -> Demand:
    background = f"training-{rng.integers(TRAINING_BACKGROUNDS)}.rou.xml"
    return Demand(background, origins, _departures_s(scenario, rng), simulator_seed(rng))
