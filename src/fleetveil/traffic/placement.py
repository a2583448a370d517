"""Chooses a destination, origins and an RSU's site on a map for which the user named none."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fleetveil.errors import InputError
from fleetveil.traffic.roads import Roads

_ORIGINS, _CANDIDATES = 5, 40
_ROOMY_M = 60  # An edge on which a queue can form without blocking the junction before it.
_LONGEST_TRIP_S = 180  # On empty roads.
_CONTACT_M = 80
_SATURATED_HEADWAY_S = 2  # In one lane, on green.
# Random trips suit no city's signal plans, so there are half as many as on the paper's map, or fewer.
_LEAST_PERIOD_S, _ROAD_A_DEPARTURE_M_S = 3.5, 18_800


def choose(roads: Roads, vehicles: int, origins: Sequence[str], destination: str | None) -> dict[str, Any]:
    """Defaults for the scenario's keys, which fit around the origins or destination that are given and
    valid."""
    named = [roads.edges.index(edge) for edge in origins if edge in roads.edges]
    ends = [roads.edges.index(destination)] if destination in roads.edges else _destinations(roads, named)
    options = []
    for end in ends:
        seconds = roads.free_flow_s(end)
        starts = [edge for edge in named if math.isfinite(seconds[edge])] or _origins(roads, seconds, end)
        options.append([roads.fastest_route(start, seconds) for start in starts])
    routes = min(options, key=lambda option: _headway_s(roads, option))
    longest_s = max(sum(map(roads.crossing_s, route)) for route in routes)
    return {
        "destination": roads.edges[routes[0][-1]],
        "origins": [roads.edges[route[0]] for route in routes],
        "rsus": [_rsu(roads, routes)],
        "departure_window_s": min(100 * math.ceil(vehicles * _headway_s(roads, routes) / 100), 3600),
        "trip_limit_s": max(600, 100 * math.ceil(0.04 * longest_s)),
        "background_period_s": max(_LEAST_PERIOD_S, round(_ROAD_A_DEPARTURE_M_S / sum(roads.length_m), 2)),
    }


def _headway_s(roads: Roads, routes: Sequence[list[int]]) -> float:
    """The time between the fleet's departures at which it fills half of its tightest turn's capacity."""
    loads = Counter(pair for route in routes for pair in pairwise(route))
    lanes = {pair: roads.green_lanes[pair[0]][roads.turns[pair[0]].index(pair[1])] for pair in loads}
    tightest = max((load / len(routes) / max(lanes[pair], 0.01) for pair, load in loads.items()), default=1)
    return 2 * _SATURATED_HEADWAY_S * tightest


def _roomy(roads: Roads, edges: Sequence[int], least: int = 1) -> list[int]:
    long = [edge for edge in edges if roads.length_m[edge] >= _ROOMY_M]
    return long if len(long) >= least else list(edges)


def _destinations(roads: Roads, origins: Sequence[int]) -> list[int]:
    """Wide roads that nearly as many edges lead to as to any, so that they are in the map's main part."""
    edges = _roomy(roads, range(len(roads.edges)))
    edges.sort(key=lambda edge: (-roads.lanes[edge], -roads.speed_m_s[edge], -roads.length_m[edge]))
    # The widest, and a spread of the rest in case those all lie in a part that is cut off.
    candidates = dict.fromkeys([*edges[:_CANDIDATES], *edges[:: len(edges) // _CANDIDATES + 1]])
    reach = {}
    for edge in candidates:
        reached = np.isfinite(roads.free_flow_s(edge))
        reach[edge] = reached.sum() * (edge not in origins and bool(reached[list(origins)].all()))
    return [edge for edge in candidates if reach[edge] >= 0.9 * max(reach.values())][: _CANDIDATES // 2]


def _origins(roads: Roads, seconds: list[float], destination: int) -> list[int]:
    """Far from the destination and from each other."""
    leading = [edge for edge, left_s in enumerate(seconds) if math.isfinite(left_s) and edge != destination]
    if not leading:
        raise InputError(
            f"scenario.map: no road for cars leads to {roads.edges[destination]}. Name another "
            "scenario.destination, or a map whose edges are connected."
        )
    near = [edge for edge in leading if seconds[edge] <= _LONGEST_TRIP_S] or leading
    middle_s = np.median([seconds[edge] for edge in near])
    edges = _roomy(roads, [edge for edge in near if seconds[edge] >= middle_s], _ORIGINS)
    starts = np.array([roads.shapes[edge][0] for edge in edges])
    chosen = [int(np.argmax([seconds[edge] for edge in edges]))]
    apart_m = np.full(len(edges), np.inf)
    while len(chosen) < min(_ORIGINS, len(edges)):
        apart_m = np.minimum(apart_m, np.linalg.norm(starts - starts[chosen[-1]], axis=1))
        apart_m[chosen] = -1
        chosen.append(int(apart_m.argmax()))
    return [edges[at] for at in chosen]


def _rsu(roads: Roads, routes: Sequence[list[int]]) -> str:
    """The junction that most fastest paths pass, and of those the one that they stay near for longest."""
    from scipy.spatial import KDTree

    names = list(roads.junctions)
    junctions, passed, dwelt = KDTree(list(roads.junctions.values())), Counter[int](), Counter[int]()
    for route in routes:
        line = np.array([point for edge in route for point in roads.shapes[edge]])
        along_m = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
        every_10_m = np.column_stack(
            [np.interp(np.arange(0, along_m[-1] + 1, 10), along_m, c) for c in line.T]
        )
        near = Counter(at for found in junctions.query_ball_point(every_10_m, _CONTACT_M) for at in found)
        passed.update(near.keys())
        dwelt.update(near)
    return names[max(sorted(passed), key=lambda at: (passed[at], dwelt[at]), default=0)]
