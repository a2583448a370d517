"""Dot plots: a row for each series, and a panel for each metric."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fleetveil.metric import Metric
from fleetveil.report import drawing, marks, scales
from fleetveil.report.curves import References
from fleetveil.report.drawing import COLUMN_IN, LINE_HEIGHT_IN, TWO_COLUMNS_IN, Look
from fleetveil.report.labels import in_plain_words
from fleetveil.report.marks import Reference
from fleetveil.report.results import Series

MOST_ROWS = 60
_LINE_WITH_GAP_IN = 1.2 * LINE_HEIGHT_IN
_X_AXIS_IN = 0.5  # The room for a panel's numbers and label.
_GUIDE = "#eceef1"
_BOLD_WIDTH = 1.15  # As a multiple of the same text's in the usual weight.


@dataclass(frozen=True)
class _Row:
    """A series, or the heading of those below it. Its edges are distances from the top of the panel."""

    text: str
    series: Series | None
    top_in: float

    @property
    def bottom_in(self) -> float:
        return self.top_in + drawing.lines_in(self.text) * _LINE_WITH_GAP_IN

    @property
    def middle_in(self) -> float:
        return (self.top_in + self.bottom_in) / 2


class _Layout(NamedTuple):
    width_in: float
    columns: int
    labels_in: float  # The width at which the rows' labels are wrapped.
    tallest_in: float


# The first in which the figure is not too tall is taken.
_LAYOUTS = (
    _Layout(COLUMN_IN, 1, 1.7, 5.8),
    _Layout(COLUMN_IN, 2, 1.05, 6),
    _Layout(COLUMN_IN, 1, 1.8, 8),
    _Layout(TWO_COLUMNS_IN, 3, 3.3, 8),
    _Layout(TWO_COLUMNS_IN, 4, 2.7, 8),
    _Layout(TWO_COLUMNS_IN, 6, 1.9, math.inf),
)


def figure(
    series: Sequence[Series],
    metrics: Sequence[Metric],
    looks: Mapping[str, Look],
    references: References = marks.references,
) -> Figure:
    """Draw a panel for each metric. The rows are grouped by their setting, where several share one."""
    series = series[:MOST_ROWS]
    for layout in _LAYOUTS:
        rows = _rows(series, layout.labels_in)
        bands = math.ceil(len(metrics) / layout.columns)
        band_height_in = rows[-1].bottom_in + _X_AXIS_IN
        if bands * band_height_in <= layout.tallest_in:
            break
    columns = math.ceil(len(metrics) / bands)
    drawn, grid = drawing.panels(bands, columns, band_height_in, layout.width_in)
    panel_width_in = (layout.width_in - layout.labels_in) / columns - 0.15
    panels = [axes for band in grid for axes in band]
    for axes in panels[len(metrics) :]:
        axes.remove()
    for number, (metric, axes) in enumerate(zip(metrics, panels, strict=False)):
        _draw_rows(axes, rows, metric, looks)
        _draw_references(axes, rows, metric, references)
        _label_rows(axes, rows, is_leftmost=number % columns == 0)
        axes.set_ylim(rows[-1].bottom_in, 0)
        axes.set_xlabel(drawing.wrapped_to(panel_width_in, drawing.axis_label(metric)))
        scales.fit_metric([axes], "x", metric)
    drawing.legend_below(drawn, note=marks.note_on_vacuous(series))
    return drawn


def _rows(series: Sequence[Series], width_in: float) -> list[_Row]:
    rows: list[_Row] = []

    def add(text: str, one: Series | None) -> None:
        rows.append(_Row(text, one, rows[-1].bottom_in if rows else 0))

    groups: dict[str, list[Series]] = {}
    for one in series:
        groups.setdefault(in_plain_words(_shared_setting(one)), []).append(one)
    if len(groups) == 1 or "" in groups or 2 * len(groups) > len(series):
        for one in series:
            add(drawing.wrapped_to(width_in, one.title), one)
        return rows
    for heading, members in groups.items():
        add(drawing.wrapped_to(width_in / _BOLD_WIDTH, heading), None)
        for one in members:
            add(drawing.wrapped_to(width_in, one.title_without(*_shared_setting(one))), one)
    return rows


def _shared_setting(series: Series) -> dict[str, object]:
    """Return the part of a series' setting that other mechanisms can have too."""
    return {key: value for key, value in series.named_setting.items() if not key.startswith("mechanism.")}


def _draw_rows(axes: Axes, rows: Sequence[_Row], metric: Metric, looks: Mapping[str, Look]) -> None:
    for row in rows:
        if row.series is None:
            axes.axhspan(row.top_in, row.bottom_in, color=_GUIDE, linewidth=0, zorder=0)
            continue
        marks.draw_estimate(
            axes, row.middle_in, row.series, metric, looks[row.series.mechanism], upright=False
        )
        if math.isnan(marks.mean(row.series, metric)):
            text = "not finite" if row.series.has(metric) else "no value"
            where = axes.get_yaxis_transform()
            axes.text(0.03, row.middle_in, text, transform=where, color=drawing.GREY, va="center")


def _draw_references(axes: Axes, rows: Sequence[_Row], metric: Metric, references: References) -> None:
    """Draw each reference as one line through all the neighbouring rows that have it."""
    open_since: dict[Reference, float] = {}
    for row in rows:
        own = references(row.series, metric) if row.series else []
        for reference in own:
            open_since.setdefault(reference, row.top_in)
        for reference in [reference for reference in open_since if reference not in own]:
            reference.draw(axes, [reference.value] * 2, [open_since.pop(reference), row.top_in])
    for reference, top_in in open_since.items():
        reference.draw(axes, [reference.value] * 2, [top_in, rows[-1].bottom_in])


def _label_rows(axes: Axes, rows: Sequence[_Row], is_leftmost: bool) -> None:
    """Write the rows' labels beside the leftmost panel. A line leads the eye from each to its marks."""
    guides_in = [row.middle_in for row in rows if row.series]
    axes.hlines(guides_in, 0, 1, transform=axes.get_yaxis_transform(), color=_GUIDE, linewidth=0.5, zorder=0)
    labelled = rows if is_leftmost else []
    axes.set_yticks([row.middle_in for row in labelled], [row.text for row in labelled])
    axes.tick_params(axis="y", length=0, pad=4)
    axes.grid(False, axis="y")
    for row, label in zip(labelled, axes.get_yticklabels(), strict=True):
        if row.series is None:
            label.set_fontweight("bold")
