"""Chooses a destination, origins and an RSU's site on a map for which the user named none."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fleetveil.errors import InputError
from fleetveil.traffic.roads import Roads

_ORIGINS, _CANDIDATES = 5, 40
_ROOMY_M = 60  # An edge on which a queue can form without blocking the junction before it.
_LONGEST_TRIP_S = 180  # On empty roads.
_CONTACT_M = 80
_ROAD_A_DEPARTURE_M_S = 9400  # The paper's map has one background departure for this much road and time.


def choose(roads: Roads, given: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults for the scenario's keys, which fit around those that are given and valid."""
    named = [roads.edges.index(edge) for edge in given.get("origins", ()) if edge in roads.edges]
    if given.get("destination") in roads.edges:
        destination = roads.edges.index(given["destination"])
    else:
        destination = _destination(roads, named)
    seconds = roads.free_flow_s(destination)
    origins = [edge for edge in named if math.isfinite(seconds[edge])] or _origins(
        roads, seconds, destination
    )
    return {
        "destination": roads.edges[destination],
        "origins": [roads.edges[edge] for edge in origins],
        "rsus": [_rsu(roads, seconds, origins, destination)],
        "trip_limit_s": max(600, 100 * math.ceil(0.05 * max(seconds[edge] for edge in origins))),
        "background_period_s": max(1.75, round(_ROAD_A_DEPARTURE_M_S / sum(roads.length_m), 2)),
    }


def _roomy(roads: Roads, edges: Sequence[int], least: int = 1) -> list[int]:
    long = [edge for edge in edges if roads.length_m[edge] >= _ROOMY_M]
    return long if len(long) >= least else list(edges)


def _destination(roads: Roads, origins: Sequence[int]) -> int:
    """A wide road that nearly as many edges lead to as to any, so that it is in the map's main part."""
    edges = _roomy(roads, range(len(roads.edges)))
    edges.sort(key=lambda edge: (-roads.lanes[edge], -roads.speed_m_s[edge], -roads.length_m[edge]))
    # The widest, and a spread of the rest in case those all lie in a part that is cut off.
    candidates = dict.fromkeys([*edges[:_CANDIDATES], *edges[:: len(edges) // _CANDIDATES + 1]])
    reach = {}
    for edge in candidates:
        reached = np.isfinite(roads.free_flow_s(edge))
        reach[edge] = reached.sum() * (edge not in origins and bool(reached[list(origins)].all()))
    return next(edge for edge in candidates if reach[edge] >= 0.9 * max(reach.values()))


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


def _rsu(roads: Roads, seconds: list[float], origins: Sequence[int], destination: int) -> str:
    """The junction that most fastest paths pass, and of those the one that they stay near for longest."""
    from scipy.spatial import KDTree

    names = list(roads.junctions)
    junctions, passed, dwelt = KDTree(list(roads.junctions.values())), Counter[int](), Counter[int]()
    for origin in origins:
        route = [origin]
        while route[-1] != destination:
            route.append(min(roads.turns[route[-1]], key=seconds.__getitem__))
        line = np.array([point for edge in route for point in roads.shapes[edge]])
        along_m = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
        every_10_m = np.column_stack(
            [np.interp(np.arange(0, along_m[-1] + 1, 10), along_m, c) for c in line.T]
        )
        near = Counter(at for found in junctions.query_ball_point(every_10_m, _CONTACT_M) for at in found)
        passed.update(near.keys())
        dwelt.update(near)
    return names[max(sorted(passed), key=lambda at: (passed[at], dwelt[at]), default=0)]
