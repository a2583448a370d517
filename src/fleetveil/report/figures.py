"""Charts of any metrics, each chosen for the axes that the sweep has."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fleetveil.metric import Metric
from fleetveil.report import chart_choice, curves, dot_plot, drawing, marks, panel_grid, scales
from fleetveil.report.blocks import Chart
from fleetveil.report.drawing import MOST_PANELS, Look
from fleetveil.report.results import Series, links_of

_MOST_CURVE_CHARTS = 4
_MARKS_ON_A_LINE = 4


def hold_all(series: Sequence[Series]) -> bool:
    """Return whether the charts have room for all of these series."""
    return len(series) <= dot_plot.MOST_ROWS and len(chart_choice.facets(series)) <= MOST_PANELS


def trade_offs(series: Sequence[Series], metrics: Sequence[Metric]) -> list[Chart]:
    """Return curves against each numeric axis that has any, and a dot plot unless they show every series.

    The first chart is named `trade_off`.
    """
    metrics = _measured(series, metrics)
    if not metrics:
        return []
    choices = chart_choice.curve_charts(series)[:_MOST_CURVE_CHARTS]
    charts: list[Chart] = []
    for choice in choices:
        name = f"trade_off_{choice.across.key.replace('.', '_')}" if charts else "trade_off"
        figure = curves.figure(choice, metrics, drawing.looks(series))
        caption = f"The main results against {choice.across.name}. {marks.explanation(series, metrics)}"
        charts.append(Chart(name, figure, caption, links_of(series)))
    if chart_choice.leave_out_some(choices, series):
        name = "trade_off_settings" if charts else "trade_off"
        charts.append(dots(name, "The main results of each setting.", series, metrics))
    return charts


def dots(name: str, subject: str, series: Sequence[Series], metrics: Sequence[Metric]) -> Chart:
    """Return a dot plot whose caption starts with `subject`. It has no figure if nothing was measured."""
    metrics = _measured(series, metrics)
    figure = dot_plot.figure(series, metrics, drawing.looks(series)) if metrics else None
    return Chart(name, figure, f"{subject} {marks.explanation(series, metrics)}", links_of(series))


def learning(series: Sequence[Series], metrics: Sequence[Metric]) -> Figure | None:
    """Draw a panel for each setting and each of these metrics that a task evaluates, against the rounds."""
    facets = chart_choice.facets(series)[:MOST_PANELS]
    shown = [one for facet in facets for one in facet.members]
    metrics = [metric for metric in metrics if any(metric.name in one.first.utility for one in shown)]
    if not metrics:
        return None
    looks = drawing.looks(series)
    figure, panels = panel_grid.grid(
        [facet.title for facet in facets], list(map(drawing.axis_label, metrics))
    )
    for facet, own_panels in zip(facets, panels, strict=True):
        last_round = max(len(one.first.rounds) for one in facet.members)
        for metric, axes in zip(metrics, own_panels, strict=True):
            for position, one in enumerate(facet.members):
                if metric.name in one.first.utility:
                    _learning_curve(axes, one, metric, looks[one.mechanism], position / len(facet.members))
            for reference in marks.references(facet.members[0], metric):
                reference.draw(axes, [0, last_round], [reference.value] * 2)
            axes.set_xlim(0, last_round)
            scales.round_ticks(axes.xaxis, integer=True)
        panel_grid.label_x_axis(own_panels, "round")
    for kind, metric in enumerate(metrics):
        scales.fit_metric([own[kind] for own in panels], "y", metric)
    drawing.legend_below(figure, note=marks.note_on_vacuous(shown))
    return figure


def _learning_curve(axes: Axes, series: Series, metric: Metric, look: Look, phase: float) -> None:
    """Draw the mean and the span of the seeds. `phase`, from 0 to 1, keeps the lines' markers apart."""
    by_seed = []
    for cell in series.cells:
        untrained = cell.read("training")["untrained"][metric.name]
        by_seed.append([untrained, *cell.rounds[metric.name]])
    values = np.array(by_seed, dtype=float) / metric.divisor
    tested_rounds = np.flatnonzero(~np.isnan(values).all(axis=0))
    values = values[:, tested_rounds]
    step = max(len(tested_rounds) // _MARKS_ON_A_LINE, 1)
    marked = (int(phase * step), step)
    marks.draw_course(axes, series, look, tested_rounds, values.mean(axis=0), markevery=marked)
    lowest = values.min(axis=0)
    axes.fill_between(tested_rounds, lowest, values.max(axis=0), color=look.colour, alpha=0.12, linewidth=0)


def _measured(series: Sequence[Series], metrics: Sequence[Metric]) -> list[Metric]:
    return [metric for metric in metrics if any(one.has(metric) for one in series)]
