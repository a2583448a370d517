"""Lays out a panel for each facet and metric, in one column of a journal wherever they can be read there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fleetveil.report import drawing
from fleetveil.report.drawing import COLUMN_IN, LINE_HEIGHT_IN, TWO_COLUMNS_IN

_MOST_PANELS_IN_A_COLUMN = 10
_MOST_ROWS = 7
_ROW_HEIGHT_IN = 1.25
_HEIGHTS_OF_FEW_ROWS_IN = {1: 1.9, 2: 1.5}
_Y_AXIS_IN = 0.6  # The room for its numbers and its label.


class Grid(NamedTuple):
    figure: Figure
    panels: list[list[Axes]]  # By facet, and then by kind.


class _Layout(NamedTuple):
    width_in: float
    columns: int
    kinds_side_by_side: bool = False

    def place(self, facet: int, kind: int, kinds: int) -> tuple[int, int]:
        """Return a panel's row and column."""
        if self.kinds_side_by_side:
            return facet, kind
        band, column = divmod(facet, self.columns)
        return band * kinds + kind, column


def grid(titles: Sequence[str], y_labels: Sequence[str]) -> Grid:
    """Return a figure with a panel of each kind, such as a metric, for each facet.

    The facets have these titles and the kinds these labels. The caller gives a kind's panels one scale.
    """
    kinds = len(y_labels)
    layout = _layout(len(titles), kinds)
    places = [[layout.place(facet, kind, kinds) for kind in range(kinds)] for facet in range(len(titles))]
    rows = places[-1][-1][0] + 1
    row_height_in = _HEIGHTS_OF_FEW_ROWS_IN.get(rows, _ROW_HEIGHT_IN)
    figure, cells = drawing.panels(rows, layout.columns, row_height_in, layout.width_in)
    panels = [[cells[row][column] for row, column in own] for own in places]
    for unused in set(figure.axes).difference(*panels):
        unused.remove()

    y_axes = layout.columns if layout.kinds_side_by_side else 1
    panel_width_in = (layout.width_in - y_axes * _Y_AXIS_IN) / layout.columns - 0.1
    title_lines = dict.fromkeys(range(rows), 0)
    for title, own_panels, own_places in zip(titles, panels, places, strict=True):
        text = drawing.wrapped_to(panel_width_in, title)
        for kind, (axes, (row, column)) in enumerate(zip(own_panels, own_places, strict=True)):
            if kind == 0 or layout.kinds_side_by_side:
                axes.set_title(text)
                title_lines[row] = max(title_lines[row], drawing.lines_in(text))
            if column == 0 or layout.kinds_side_by_side:
                axes.set_ylabel(drawing.wrapped_to(row_height_in - 0.2, y_labels[kind]))
            else:
                axes.tick_params(labelleft=False)
    drawing.heighten(figure, (sum(title_lines.values()) + 1) * LINE_HEIGHT_IN)
    return Grid(figure, panels)


def label_x_axis(panels: Sequence[Axes], label: str) -> None:
    """Put a label under a facet's panels, of which those in one column need just one."""
    lowest_in_column = {axes.get_position().x0: axes for axes in panels}
    for axes in lowest_in_column.values():
        axes.set_xlabel(label)


def _layout(facets: int, kinds: int) -> _Layout:
    if facets <= 2:
        return _Layout(COLUMN_IN, facets)
    if kinds <= 2 and facets * kinds <= _MOST_PANELS_IN_A_COLUMN:
        return _Layout(COLUMN_IN, 2, kinds_side_by_side=kinds == 2)
    bands = math.ceil(facets / 4)
    if bands * kinds > _MOST_ROWS or facets == 5:
        bands = math.ceil(facets / 6)
    return _Layout(TWO_COLUMNS_IN, math.ceil(facets / bands))
