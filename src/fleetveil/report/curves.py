"""Curves of metrics against a number that a sweep varies."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fleetveil.metric import Metric
from fleetveil.privacy.labels import PRIVACY_SETTINGS
from fleetveil.report import drawing, marks, panel_grid, scales
from fleetveil.report.chart_choice import Across, Curves, by_mechanism, legend_label
from fleetveil.report.drawing import Look
from fleetveil.report.marks import Reference
from fleetveil.report.results import Series

References = Callable[[Series, Metric], list[Reference]]

# These are shares of the distance from the lowest value to the highest, in a panel of a column's width.
_DODGE = 0.022  # Between mechanisms at one value, so that equal results do not hide each other.
_MARGIN = 0.07
_TO_THE_SIDE = 0.3  # From the highest value to the series that have none.
_NARROW_IN = 2
_MORE_ROOM_IF_NARROW = 1.7


class _Horizontal:
    """A panel's horizontal axis. Series that have no value on it stand at its right end, behind a rule."""

    def __init__(
        self, axes: Axes, across: Across, values: Sequence[float], members: Sequence[Series]
    ) -> None:
        scales.scale_setting(axes, values, prefer_log=across.key in PRIVACY_SETTINGS)
        self._scale = axes.xaxis.get_transform()
        low, high = self._scale.transform([values[0], values[-1]])
        is_narrow = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi < _NARROW_IN
        self._span = (high - low) * (_MORE_ROOM_IF_NARROW if is_narrow else 1)
        self.side = self.moved(values[-1], _TO_THE_SIDE)
        has_side = any(across.value(one) is None for one in members)
        margin = _MARGIN + _DODGE * len(by_mechanism(members)) / 2
        last = self.side if has_side else values[-1]
        self.limits = (self.moved(values[0], -margin), self.moved(last, margin))
        axes.set_xlim(self.limits)
        if has_side:
            self._label_side(axes, f"no {across.name}" if len(across.name) == 1 else "n/a", values[-1])

    def moved(self, value: float, share: float) -> float:
        """Return the value that lies a share of the axis to the right of this one."""
        [on_the_scale] = self._scale.transform([value])
        return float(self._scale.inverted().transform([on_the_scale + share * self._span])[0])

    def _label_side(self, axes: Axes, text: str, highest: float) -> None:
        below = (0, -4.5)  # In points, which puts it in line with the numbers.
        where = axes.get_xaxis_transform()
        axes.annotate(text, (self.side, 0), below, where, "offset points", ha="center", va="top")
        rule = self.moved(highest, _TO_THE_SIDE / 2)
        axes.vlines(rule, 0, 1, transform=where, color=drawing.GREY, linewidth=0.4)


def figure(
    chart: Curves,
    metrics: Sequence[Metric],
    looks: Mapping[str, Look],
    references: References = marks.references,
) -> Figure:
    """Draw a panel for each facet and metric, with a curve for each mechanism."""
    facets = chart.facets[: drawing.MOST_PANELS]
    shown = [one for facet in facets for one in facet.members]
    values = chart.across.values(shown)
    drawn, panels = panel_grid.grid([facet.title for facet in facets], list(map(drawing.axis_label, metrics)))
    for facet, own_panels in zip(facets, panels, strict=True):
        for metric, axes in zip(metrics, own_panels, strict=True):
            horizontal = _Horizontal(axes, chart.across, values, facet.members)
            _draw_mechanisms(axes, horizontal, chart.across, facet.members, metric, looks)
            levels = [(chart.across.value(one), references(one, metric)) for one in facet.members]
            _draw_references(axes, horizontal, levels)
        panel_grid.label_x_axis(own_panels, chart.across.label(facet.members))
    for metric, own_panels in zip(metrics, map(list, zip(*panels, strict=True)), strict=True):
        scales.fit_metric(own_panels, "y", metric)
    drawing.legend_below(drawn, note=marks.note_on_vacuous(shown))
    return drawn


def _draw_mechanisms(
    axes: Axes,
    horizontal: _Horizontal,
    across: Across,
    members: Sequence[Series],
    metric: Metric,
    looks: Mapping[str, Look],
) -> None:
    """Draw each mechanism's curve. One to which the axis does not apply is a level line."""
    on_the_axis = by_mechanism([one for one in members if across.value(one) is not None])
    at_the_side = [one for one in members if across.value(one) is None]
    for one, dodge in zip(at_the_side, _dodges(len(at_the_side)), strict=True):
        look = looks[one.mechanism]
        x = horizontal.moved(horizontal.side, 2 * dodge)
        marks.draw_estimate(axes, x, one, metric, look, upright=True)
        if all(one.mechanism != own[0].mechanism for own in on_the_axis):
            level = [marks.mean(one, metric)] * 2
            look.plot(axes, [horizontal.limits[0], x], level, markevery=[], lw=0.8, label=legend_label(one))
    for own, dodge in zip(on_the_axis, _dodges(len(on_the_axis)), strict=True):
        look = looks[own[0].mechanism]
        points = []
        for one in own:
            x = horizontal.moved(across.values([one])[0], dodge)
            marks.draw_estimate(axes, x, one, metric, look, upright=True)
            points.append((x, marks.mean(one, metric)))
        linestyle = look.linestyle if len(points) > 1 else ""
        xs, ys = zip(*sorted(points), strict=True)
        look.plot(axes, xs, ys, markevery=[], linestyle=linestyle, label=legend_label(own[0]))


def _dodges(count: int) -> list[float]:
    return [_DODGE * (position - (count - 1) / 2) for position in range(count)]


def _draw_references(
    axes: Axes, horizontal: _Horizontal, levels: Sequence[tuple[float | None, list[Reference]]]
) -> None:
    """Draw the references of the series at each value. One that moves with the axis is a curve too."""
    by_label: dict[str, dict[float, list[Reference]]] = {}
    for value, own in levels:
        x = horizontal.side if value is None else value
        for reference in own:
            by_label.setdefault(reference.label, {}).setdefault(x, []).append(reference)
    for by_x in by_label.values():
        xs = sorted(by_x)
        ys = [float(np.mean([reference.value for reference in by_x[x]])) for x in xs]
        first = by_x[xs[0]][0]
        if math.isclose(min(ys), max(ys)):
            first.draw(axes, horizontal.limits, [ys[0]] * 2)
        else:
            first.draw(axes, xs, ys)
