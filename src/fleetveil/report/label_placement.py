"""Places the labels of a map, each where it hides no mark and no other label."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from fleetveil.report import drawing
from fleetveil.report.drawing import POINTS_PER_INCH

# All lengths here are in points of the printed figure.
MARK_RADIUS = 4.5  # No mark on a map may be larger.
_CLEARANCE = 1.2
_STEP = 2  # Between the points by which a line is known.
_GAPS = (0, 3, 8, 14, 22, 34, 50)  # Those that are tried between a mark and its label.
_LONGEST_GAP_WITHOUT_A_LEADER = 3
_COST_OF_CROSSING_A_ROAD = 10  # Costs are set against the gap.
_COST_OF_THE_WRONG_SIDE = 6
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Label:
    text: str
    point: Sequence[float]  # On the map.
    colour: str
    side: Sequence[float] = (0.6, 0.8)  # The direction from the point in which it reads best.
    is_marked: bool = True  # A label without a mark stays next to its point, or is left out.


@dataclass(frozen=True)
class _Box:
    centre: np.ndarray
    half_size: np.ndarray

    def touches(self, points: np.ndarray, radius: float) -> bool:
        return bool((np.abs(points - self.centre) < self.half_size + radius).all(axis=1).any())

    def overlaps(self, other: "_Box") -> bool:
        return bool(
            (np.abs(other.centre - self.centre) < self.half_size + other.half_size + _CLEARANCE).all()
        )


class Placer:
    """Labels a finished map. It settles the figure's layout, so nothing else may be added afterwards."""

    def __init__(
        self,
        axes: Axes,
        marks: Sequence[Sequence[float]],
        marked_lines: Sequence[np.ndarray],
        roads: Sequence[np.ndarray],
    ) -> None:
        """No label will cover `marks` or `marked_lines`, and one covers `roads` only for want of room."""
        figure = axes.get_figure(root=True)
        assert figure is not None
        figure.draw_without_rendering()
        figure.set_layout_engine(None)
        self._axes = axes
        self._points_per_pixel = POINTS_PER_INCH / figure.dpi
        self._corners = axes.bbox.get_points() * self._points_per_pixel
        self._marks = self._on_paper(marks)
        self._lines = _along([self._on_paper(line) for line in marked_lines])
        self._roads = _along([self._on_paper(road) for road in roads])
        self._boxes: list[_Box] = []

    def place(self, label: Label) -> Text | None:
        """Write a label at its best free place. Return None if it has none."""
        [anchor] = self._on_paper([label.point])
        half_size = np.array([drawing.text_width_in(label.text) * POINTS_PER_INCH, drawing.TEXT_PT]) / 2
        radius = MARK_RADIUS + _CLEARANCE if label.is_marked else 2 * _CLEARANCE
        roads = self._roads[(np.abs(self._roads - anchor) < 2 * half_size + radius + _GAPS[-1]).all(axis=1)]
        choices = []
        for gap, direction in itertools.product(_GAPS if label.is_marked else _GAPS[:3], _DIRECTIONS):
            # The box's nearer side or corner is this far from the anchor.
            offset = direction / np.abs(direction).max() * (half_size + radius) + direction * gap
            box = _Box(anchor + offset, half_size)
            leader = self._leader(anchor, box, radius) if gap > _LONGEST_GAP_WITHOUT_A_LEADER else None
            if self._is_free(box, leader):
                cost = gap + _COST_OF_THE_WRONG_SIDE * (1 - direction @ label.side) / 2
                cost += _COST_OF_CROSSING_A_ROAD * box.touches(roads, _CLEARANCE)
                choices.append((cost, box, leader))
        if not choices:
            return None
        _, box, leader = min(choices, key=lambda choice: choice[0])
        self._boxes.append(box)
        if leader is not None:
            self._lines = np.concatenate([self._lines, leader])
            ends = self._on_the_map(leader[[0, -1]])
            self._axes.plot(*ends.T, color=label.colour, linewidth=0.4, scalex=False, scaley=False)
        [(x, y)] = self._on_the_map(box.centre[np.newaxis])
        text = self._axes.text(x, y, label.text, color=label.colour, ha="center", va="center")
        if box.touches(roads, 0):
            text.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5})
        return text

    def _leader(self, anchor: np.ndarray, box: _Box, radius: float) -> np.ndarray:
        """Return the points of a line from the edge of a mark to the nearest point of its label."""
        end = np.clip(anchor, box.centre - box.half_size, box.centre + box.half_size)
        start = anchor + (end - anchor) * (radius / 2) / np.linalg.norm(end - anchor)
        return _along([np.array([start, end])])

    def _is_free(self, box: _Box, leader: np.ndarray | None) -> bool:
        low, high = self._corners
        if (box.centre - box.half_size < low + _CLEARANCE).any() or (box.centre + box.half_size > high).any():
            return False
        if box.touches(self._marks, MARK_RADIUS) or box.touches(self._lines, 2 * _CLEARANCE):
            return False
        if any(map(box.overlaps, self._boxes)):
            return False
        return leader is None or not any(other.touches(leader, _CLEARANCE) for other in self._boxes)

    def _on_paper(self, points: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
        return self._axes.transData.transform(np.reshape(points, (-1, 2))) * self._points_per_pixel

    def _on_the_map(self, points: np.ndarray) -> np.ndarray:
        return self._axes.transData.inverted().transform(points / self._points_per_pixel)


def _along(lines: Sequence[np.ndarray]) -> np.ndarray:
    """Return points at short steps along these lines, with their ends."""
    points = [np.empty((0, 2))]
    for line in lines:
        distances = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
        steps = np.linspace(0, distances[-1], int(distances[-1] / _STEP) + 2)
        points.append(np.column_stack([np.interp(steps, distances, line[:, axis]) for axis in (0, 1)]))
    return np.concatenate(points)
