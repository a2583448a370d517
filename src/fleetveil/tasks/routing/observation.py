"""What a vehicle's Q-network sees, scaled to within about ±1 by public constants of the map."""

from abc import ABC, abstractmethod

import numpy as np

from fleetveil.traffic.episode import Traffic
from fleetveil.traffic.roads import Roads

_CAR_AND_GAP_M = 7.5
# The edges' features outnumber the position's by far, and would drown it if they were large or off-centre.
_EDGE_WEIGHT = 0.5
_USUAL_OCCUPANCY, _USUAL_SPEED = 0.2, 0.7  # As shares of an edge's capacity and speed limit.
_MOST_PROBED_EDGES = 60


class Observer(ABC):
    own_inputs: slice  # Those that tell where the vehicle is.

    def __init__(self, roads: Roads, destination: int) -> None:
        self._roads, self._free_flow_s = roads, roads.free_flow_s(destination)
        self._speed_m_s = np.array(roads.speed_m_s)
        self._capacity = np.multiply(roads.length_m, roads.lanes) / _CAR_AND_GAP_M
        # For each edge, the turn behind each of the network's outputs that may be chosen there.
        self.turns = [{turn: turn for turn in own} for own in roads.open_turns(self._free_flow_s)]

    @abstractmethod
    def state(self, edge: int, traffic: Traffic) -> np.ndarray: ...

    def decides(self, edge: int) -> bool:
        """Whether the turn at the end of this edge is a transition of its own."""
        return True

    def progress_s(self, edge: int, following: int) -> float:
        """Added to the reward. As a difference of potentials it leaves the best route as it is."""
        return 0.0

    def probes(self) -> np.ndarray:
        """Edges in empty and in busy traffic (CPQ Appendix L). No vehicle's trip enters into them."""
        edges = [edge for edge in range(len(self.turns)) if self.decides(edge)] or [0]
        edges = edges[:: (len(edges) - 1) // _MOST_PROBED_EDGES + 1]
        loads = (
            _Imagined(0 * self._capacity, self._speed_m_s),
            _Imagined(0.3 * self._capacity, 0.5 * self._speed_m_s),
        )
        return np.stack([self.state(edge, load) for load in loads for edge in edges])


class _Imagined(Traffic):
    def __init__(self, counts: np.ndarray, speeds_m_s: np.ndarray) -> None:
        self._loads = np.r_[counts, speeds_m_s]

    def count_and_speed(self, edge: int) -> tuple[int, float]:
        return self.counts_and_speeds().reshape(2, -1)[:, edge].tolist()


class WholeMap(Observer):
    """CPQ eq. 21: every edge's load, speed and length, the vehicle's position, and the destination."""

    own_inputs = slice(-4, -2)

    @staticmethod
    def sizes(roads: Roads) -> tuple[int, int]:
        return 3 * len(roads.edges) + 4, max(map(len, roads.turns))

    def __init__(self, roads: Roads, destination: int, position_scale: float) -> None:
        super().__init__(roads, destination)
        length_m = np.array(roads.length_m)
        self._scale = _EDGE_WEIGHT / np.concatenate([self._capacity, self._speed_m_s], dtype=np.float32)
        corners = np.array([point for shape in roads.shapes for point in shape])
        low, high = corners.min(axis=0), corners.max(axis=0)

        def scaled(point: tuple[float, float]) -> np.ndarray:
            return (2 * np.array(point) - low - high) / np.maximum(high - low, 1)

        self._constant = np.zeros(3 * len(length_m) + 4, dtype=np.float32)
        centres = np.repeat([-_USUAL_OCCUPANCY, -_USUAL_SPEED], len(length_m))
        self._constant[:-4] = _EDGE_WEIGHT * np.r_[centres, (length_m - length_m.mean()) / length_m.max()]
        self._constant[-2:] = scaled(roads.shapes[destination][-1])
        self._starts = [np.float32(position_scale * scaled(shape[0])) for shape in roads.shapes]

    def state(self, edge: int, traffic: Traffic) -> np.ndarray:
        state = self._constant.copy()
        state[: len(self._scale)] += self._scale * traffic.counts_and_speeds()
        state[-4:-2] = self._starts[edge]
        return state


class PerTurn(Observer):
    """For each turn on offer: its detour on empty roads, and how full and how slow the road behind it is.

    Then how far the destination is. Turns keep their order on the map, so no output is the good one.
    """

    TURNS, _FEATURES = 4, 4
    _DETOUR_S, _LEFT_S, _STRETCH_M = 30.0, 200.0, 100.0
    own_inputs = slice(-1, None)

    @classmethod
    def sizes(cls, roads: Roads | None) -> tuple[int, int]:
        return cls.TURNS * cls._FEATURES + 1, cls.TURNS

    def __init__(self, roads: Roads, destination: int) -> None:
        super().__init__(roads, destination)
        for edge, turns in enumerate(self.turns):
            best = sorted(turns, key=[self._free_flow_s[to] for to in roads.turns[edge]].__getitem__)
            self.turns[edge] = dict(enumerate(sorted(best[: self.TURNS])))
        self._destination = destination
        self._views: dict[int, tuple[np.ndarray, list[list[int]]]] = {}

    def decides(self, edge: int) -> bool:
        return len(self.turns[edge]) > 1

    def progress_s(self, edge: int, following: int) -> float:
        return self._free_flow_s[edge] - self._free_flow_s[following]

    def state(self, edge: int, traffic: Traffic) -> np.ndarray:
        if edge not in self._views:
            self._views[edge] = self._view(edge)
        constant, stretches = self._views[edge]
        state = constant.copy()
        for action, stretch in enumerate(stretches):
            counts, speeds_m_s = np.array([traffic.count_and_speed(later) for later in stretch]).T
            state[self._FEATURES * action + 2] = min(2 * counts.sum() / self._capacity[stretch].sum(), 2)
            slowness = 1 - np.minimum(speeds_m_s / self._speed_m_s[stretch], 1)
            state[self._FEATURES * action + 3] = slowness @ counts / (counts.sum() + 1)
        return state

    def _view(self, edge: int) -> tuple[np.ndarray, list[list[int]]]:
        """The features that traffic does not change, and the edges to look at for each turn."""
        roads, left_s = self._roads, self._free_flow_s
        state, stretches = np.zeros(self.sizes(roads)[0], dtype=np.float32), []
        for action, turn in self.turns[edge].items():
            stretch = [roads.turns[edge][turn]]
            detour_s = roads.crossing_s(edge) + left_s[stretch[0]] - left_s[edge]
            state[self._FEATURES * action : self._FEATURES * action + 2] = (
                1,
                min(detour_s / self._DETOUR_S, 5),
            )
            while (
                sum(roads.length_m[e] for e in stretch) < self._STRETCH_M and stretch[-1] != self._destination
            ):
                stretch.append(min(roads.turns[stretch[-1]], key=left_s.__getitem__))
            stretches.append(stretch)
        state[-1] = min(left_s[edge] / self._LEFT_S, 5)
        return state, stretches
