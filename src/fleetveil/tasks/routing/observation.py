"""The state of CPQ eq. 21, scaled to within about ±1 by public constants of the map."""

import numpy as np

from fleetveil.traffic.roads import Roads

_CAR_AND_GAP_M = 7.5
# The edges' features outnumber the position's by far, and would drown it if they were large or off-centre.
_EDGE_WEIGHT = 0.5
_USUAL_OCCUPANCY, _USUAL_SPEED = 0.2, 0.7  # As shares of an edge's capacity and speed limit.


class Observer:
    def __init__(self, roads: Roads, destination: int, position_scale: float) -> None:
        length_m, self._speed_m_s = np.array(roads.length_m), np.array(roads.speed_m_s)
        self._capacity = length_m / _CAR_AND_GAP_M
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

    def state(self, edge: int, counts_and_speeds: np.ndarray) -> np.ndarray:
        state = self._constant.copy()
        state[: len(self._scale)] += self._scale * counts_and_speeds
        state[-4:-2] = self._starts[edge]
        return state

    def probes(self) -> np.ndarray:
        """Every edge, in empty and in busy traffic (CPQ Appendix L). No vehicle's trip enters into them."""
        empty = np.r_[0 * self._capacity, self._speed_m_s]
        busy = np.r_[0.3 * self._capacity, 0.5 * self._speed_m_s]
        return np.stack(
            [self.state(edge, load) for load in (empty, busy) for edge in range(len(self._starts))]
        )
