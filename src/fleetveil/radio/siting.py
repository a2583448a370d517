"""Suggests junctions for RSUs from where the fleet drives, and notes sites that are off the map."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fleetveil.streams import stream
from fleetveil.traffic.demand import assign_origins, random_demand
from fleetveil.traffic.drivers import FastestPath, RandomTurns
from fleetveil.traffic.episode import Episode
from fleetveil.traffic.roads import Point
from fleetveil.traffic.scenario import ScenarioSettings, preview
from fleetveil.traffic.simulator import Simulator

ENOUGH_S = 10  # In range: time to queue and to take a full-precision model.
_DRIVES_A_POLICY = 2


class Suggestion(NamedTuple):
    site: str
    # With this site and those before it.
    covered: float  # The share of trips that are in range for `ENOUGH_S`.
    median_s: float  # A trip's time in range.


def sample_trips(simulator: Simulator, seed: int, exploring: bool) -> list[np.ndarray]:
    """Positions by the second: on fastest paths, with SUMO's rerouting and, if asked, with random turns."""
    scenario, rng = simulator.scenario, stream(seed, "siting")
    drivers = [FastestPath(scenario), None, *[RandomTurns(scenario, rng)] * exploring]
    trips = []
    for driver in drivers * _DRIVES_A_POLICY:
        demand = random_demand(scenario, assign_origins(scenario, seed), rng)
        paths = Episode(simulator, demand, driver).track().xy_m.swapaxes(0, 1)
        trips += [path[~np.isnan(path[:, 0])] for path in paths]
    return trips


def choose(
    trips: Sequence[np.ndarray], sites: Mapping[str, Point], kept: Sequence[str], count: int, range_m: float
) -> list[Suggestion]:
    """After the `kept` sites, each is the one that adds most time in range, up to `ENOUGH_S` a trip.

    That sum is submodular, so greedy is within 1 − 1/e of the best (Nemhauser et al., 1978). Once it cannot
    grow, all time in range counts.
    """
    from scipy.spatial import KDTree

    owners = np.repeat(np.arange(len(trips)), [len(trip) for trip in trips])
    found = KDTree(np.concatenate(trips)).query_ball_point(list(sites.values()), range_m)
    near = {name: np.array(points, dtype=int) for name, points in zip(sites, found, strict=True)}
    in_range, seconds = np.zeros(len(owners), dtype=bool), np.zeros(len(trips))

    def seconds_with(site: str) -> np.ndarray:
        return seconds + np.bincount(owners[near[site][~in_range[near[site]]]], minlength=len(trips))

    def worth(site: str) -> tuple[float, float]:
        total_s = seconds_with(site)
        return np.minimum(total_s, ENOUGH_S).sum(), total_s.sum()

    chosen = []
    for at in range(min(count, len(sites))):
        site = kept[at] if at < len(kept) else max(near, key=worth)
        seconds = seconds_with(site)
        in_range[near.pop(site)] = True
        chosen.append(Suggestion(site, float(np.mean(seconds >= ENOUGH_S)), float(np.median(seconds))))
    return chosen


def out_of_reach(scenario: ScenarioSettings, reach_m: float) -> Iterator[str]:
    for site in scenario.rsus:
        if not isinstance(site, str):
            points = np.concatenate(preview(scenario.map).shapes)
            if np.linalg.norm(site - np.clip(site, points.min(axis=0), points.max(axis=0))) > reach_m:
                yield f"scenario.rsus: {site} is over {reach_m:.0f} m off the map, and will reach no vehicle."
