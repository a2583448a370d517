"""Figures of any metrics. Each function returns None if the series hold nothing for it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fleetveil.metric import Metric
from fleetveil.privacy.labels import PRIVACY_SETTINGS, SYMBOLS
from fleetveil.report import drawing
from fleetveil.report.drawing import FULL_SCALE, GREY, MOST_PANELS
from fleetveil.report.labels import wrapped
from fleetveil.report.results import Facet, Series, facets
from fleetveil.report.selection import value_at

MOST_BARS = 60
_MOST_LEVEL_TICKS = 6  # More labels than these are turned on end.


def learning(series: Sequence[Series], metrics: Sequence[Metric]) -> Figure | None:
    """Draw a panel for each setting and each of these metrics that its task evaluates, against the rounds."""
    shown_facets = facets(series)[:MOST_PANELS]
    wanted = []
    for facet in shown_facets:
        evaluated = facet.members[0].first.utility
        wanted += [(facet, metric) for metric in metrics if metric.name in evaluated]
    if not wanted:
        return None

    several_per_facet = len(wanted) > len(shown_facets)
    columns = 2 if several_per_facet or len(wanted) in (2, 4) else min(len(wanted), 3)
    rows = math.ceil(len(wanted) / columns)
    distinct_metrics = len({metric.name for _, metric in wanted})
    share_y = {1: "all", 2: "col"}.get(distinct_metrics, False)
    figure, grid = drawing.panels(rows, columns, 3.2 if rows == 1 else 2.4, sharey=share_y)
    all_axes = [axes for row in grid for axes in row]
    for axes in all_axes[len(wanted) :]:
        axes.set_visible(False)

    colours = drawing.colours(series)
    for (facet, metric), axes in zip(wanted, all_axes, strict=False):
        for one in facet.members:
            _learning_curve(axes, one, metric, colours[one.mechanism])
        _baselines(axes, facet.members[0], metric)
        axes.set(title=facet.title, xlabel="round (0 is untrained)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        drawing.label_y_axis(axes, metric)
    drawing.legend_below(figure)
    return figure


def _learning_curve(axes: Axes, series: Series, metric: Metric, colour: str) -> None:
    by_seed = []
    for cell in series.cells:
        untrained = cell.read("training")["untrained"][metric.name]
        by_seed.append([untrained, *cell.rounds[metric.name]])
    curves = np.array(by_seed, dtype=float) / metric.divisor
    tested_rounds = np.flatnonzero(~np.isnan(curves).all(axis=0))
    curves = curves[:, tested_rounds]
    axes.plot(tested_rounds, curves.mean(axis=0), color=colour, label=series.mechanism)
    axes.fill_between(tested_rounds, curves.min(axis=0), curves.max(axis=0), color=colour, alpha=0.12, lw=0)


def bars(series: Sequence[Series], metrics: Sequence[Metric]) -> Figure | None:
    """Draw a panel for each metric. Each series has a bar at its mean, and a dot for each seed."""
    series = series[:MOST_BARS]
    metrics = _measured(series, metrics)
    if not metrics:
        return None
    colours = drawing.colours(series)
    labels = [wrapped(one.label) for one in series]
    bar_height_in = 0.27 + 0.14 * max(label.count("\n") for label in labels)
    figure, [row] = drawing.panels(1, len(metrics), 1.3 + bar_height_in * len(series), sharey=True)
    for metric, axes in zip(metrics, row, strict=True):
        for position, one in enumerate(series):
            colour = colours[one.mechanism]
            values = one.values(metric.name) / metric.divisor
            axes.barh(position, one.mean(metric.name) / metric.divisor, height=0.6, color=colour, alpha=0.35)
            axes.plot(values, np.full(len(values), position), "o", markersize=3.5, color=colour)
        if len({one.scenario_folder for one in series}) == 1:
            _baselines(axes, series[0], metric, vertical=True)
        axes.set(title=drawing.axis_label(metric), yticks=range(len(series)), yticklabels=labels)
        axes.set_ylim(len(series) - 0.5, -0.5)
        axes.grid(False, axis="y")
        if metric.is_percentage:
            axes.set_xlim(0, FULL_SCALE)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend_below(figure)
    return figure


def trade_off(series: Sequence[Series], metrics: Sequence[Metric]) -> Figure | None:
    """Draw each metric against ε, or else σ. A mechanism that has neither is a level line."""
    keys = [key for key in PRIVACY_SETTINGS if _values_of(key, series)]
    metrics = _measured(series, metrics)
    if not keys or not metrics:
        return None
    across = keys[0]
    shown = _facets_with_a_curve(series, across)[:MOST_PANELS]
    if len(shown) > 1 and all(len(facet.members) == 1 for facet in shown):
        return None  # Panels of one dot compare nothing.

    colours = drawing.colours(series)
    figure, grid = drawing.panels(len(shown), len(metrics), 3.0 if len(shown) == 1 else 2.4, sharey="col")
    for facet, row in zip(shown, grid, strict=True):
        for metric, axes in zip(metrics, row, strict=True):
            _curves_against(across, axes, facet.members, metric, colours)
            _chance(axes, facet.members, metric)
            _label_setting_axis(across, axes, facet.members)
            axes.set_title(facet.title)
            _baselines(axes, facet.members[0], metric)
            drawing.label_y_axis(axes, metric)
    for metric, axes in zip(metrics, grid[0], strict=True):
        bottom, top = axes.get_ylim()
        is_ever_negative = any((one.values(metric.name) < 0).any() for one in series)
        if not is_ever_negative:
            bottom = 0
            top = FULL_SCALE if metric.is_percentage else 1.1 * top
        axes.set_ylim(bottom, top)
    drawing.legend_below(figure)
    return figure


def _measured(series: Sequence[Series], metrics: Sequence[Metric]) -> list[Metric]:
    return [metric for metric in metrics if any(one.has(metric) for one in series)]


def _values_of(key: str, series: Sequence[Series]) -> list[float]:
    """Return the values that a config key takes in these series, in rising order."""
    return sorted({value_at(one.config, key) for one in series} - {None})


def _facets_with_a_curve(series: Sequence[Series], key: str) -> list[Facet]:
    """Return the facets in which the key takes several values or, if there are none, those with one."""
    all_facets = facets(series, key)
    most_values = max(len(_values_of(key, facet.members)) for facet in all_facets)
    return [facet for facet in all_facets if len(_values_of(key, facet.members)) >= min(most_values, 2)]


def _curves_against(
    key: str, axes: Axes, members: Sequence[Series], metric: Metric, colours: Mapping[str, str]
) -> None:
    """Draw a curve for each mechanism. The key's values stand at equal distances, since σ may be zero."""
    ticks = _values_of(key, members)
    mechanisms = list(dict.fromkeys(one.mechanism for one in members))
    for position, mechanism in enumerate(mechanisms):
        colour = colours[mechanism]
        own = [one for one in members if one.mechanism == mechanism]
        if value_at(own[0].config, key) is None:
            level = own[0].mean(metric.name) / metric.divisor
            if math.isfinite(level):
                axes.axhline(level, linewidth=1.2, color=colour, label=mechanism)
            continue
        own.sort(key=lambda one: value_at(one.config, key))
        nudge = 0.04 * (position - (len(mechanisms) - 1) / 2)  # So that equal results do not hide each other.
        xs = [nudge + ticks.index(value_at(one.config, key)) for one in own]
        means = [one.mean(metric.name) / metric.divisor for one in own]
        axes.plot(xs, means, "o-", markersize=5, color=colour, label=mechanism)
        for x, one in zip(xs, own, strict=True):
            values = one.values(metric.name) / metric.divisor
            axes.plot(np.full(len(values), x), values, "_", color=colour)


def _chance(axes: Axes, members: Sequence[Series], metric: Metric) -> None:
    chances = np.concatenate([one.values(metric.chance) for one in members])
    if len(chances):
        drawing.chance_line(axes, chances.mean())


def _label_setting_axis(key: str, axes: Axes, members: Sequence[Series]) -> None:
    ticks = _values_of(key, members)
    rotation = 90 if len(ticks) > _MOST_LEVEL_TICKS else 0
    axes.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks], rotation=rotation)
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    units = [one.first.epsilon_unit for one in members if one.first.epsilon_unit]
    axes.set_xlabel(f"{SYMBOLS[key]} per {units[0]}" if units else SYMBOLS[key])


def _baselines(axes: Axes, series: Series, metric: Metric, vertical: bool = False) -> None:
    draw_line = axes.axvline if vertical else axes.axhline
    for baseline in series.baselines:
        value = baseline.metrics.get(metric.name)
        if value is not None:
            level = value / metric.divisor
            draw_line(level, color=GREY, linestyle=baseline.linestyle, lw=1.2, label=baseline.label)
