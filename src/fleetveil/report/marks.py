"""How every chart shows a series' mean, seeds and interval, and the levels that it is set against."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fleetveil.metric import Metric
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON
from fleetveil.privacy.labels import REFERENCE_MECHANISM
from fleetveil.privacy.metrics import has_vacuous_bound
from fleetveil.report import drawing, statistics
from fleetveil.report.chart_choice import legend_label
from fleetveil.report.drawing import GREY, Look
from fleetveil.report.results import Series

INTERVAL = "_interval"  # The label of its line. The underscore keeps it out of the legend.
VACUOUS = f"Open marks: the whole run's ε is vacuous (above {MEANINGLESS_EPSILON})."


class Reference(NamedTuple):
    """A level that a series is set against: chance, or a baseline that needs no learning."""

    label: str
    linestyle: Any  # As Matplotlib takes it.
    value: float  # In the unit that is shown.

    def draw(self, axes: Axes, xs: Sequence[float], ys: Sequence[float]) -> None:
        axes.plot(xs, ys, color=GREY, linestyle=self.linestyle, linewidth=0.8, label=self.label, zorder=1.8)


def references(series: Series, metric: Metric) -> list[Reference]:
    found = [Reference("chance", drawing.CHANCE_LINESTYLE, series.mean(metric.chance))]
    for baseline in series.baselines:
        value = baseline.metrics.get(metric.name)
        if value is not None:
            found.append(Reference(baseline.label, baseline.linestyle, value / metric.divisor))
    return [reference for reference in found if math.isfinite(reference.value)]


def mean(series: Series, metric: Metric) -> float:
    """Return what stands for the seeds, as in a table and in the unit that is shown. It may be NaN."""
    values = series.values(metric.name)
    if len(values) == 0 or not np.isfinite(values).all():
        return math.nan
    return float(values.max() if metric.over_seeds == "bound" else values.mean()) / metric.divisor


def is_vacuous(series: Series) -> bool:
    """Return whether a series has a mechanism for privacy, and some seed's ε for the run promises nothing."""
    is_private = series.mechanism != REFERENCE_MECHANISM
    return is_private and any(has_vacuous_bound(cell.metrics) for cell in series.cells)


def _fill(series: Series, look: Look) -> str:
    return "white" if is_vacuous(series) else look.colour


def draw_course(axes: Axes, series: Series, look: Look, xs: Any, ys: Any, **options: Any) -> None:
    """Draw a line that belongs to one series, such as its course over the rounds."""
    fill = _fill(series, look)
    look.plot(axes, xs, ys, markersize=3.2, markerfacecolor=fill, label=legend_label(series), **options)


def draw_estimate(
    axes: Axes, position: float, series: Series, metric: Metric, look: Look, upright: bool
) -> None:
    """Draw a mark at the mean, a dash for each seed, and a bar for the interval if there is one.

    The metric is on the vertical axis if `upright`, and `position` is on the other.
    """

    def draw(values: Sequence[float] | np.ndarray, **options: Any) -> None:
        positions = np.full(len(values), position)
        look.plot(axes, *((positions, values) if upright else (values, positions)), **options)

    ends = _interval(series, metric)
    if ends:
        draw(np.array(ends) / metric.divisor, marker="", linestyle="-", linewidth=0.7, label=INTERVAL)
    seeds = series.values(metric.name) / metric.divisor
    if len(seeds) > 1:
        draw(seeds, marker="_" if upright else "|", markeredgewidth=0.6, linestyle="", label="_seeds")
    draw([mean(series, metric)], linestyle="", markerfacecolor=_fill(series, look), zorder=3, label="_mean")


def _interval(series: Series, metric: Metric) -> tuple[float, float] | None:
    return statistics.interval(metric, series.values(metric.name)) if metric.over_seeds == "mean" else None


def note_on_vacuous(series: Sequence[Series]) -> str:
    """Return what the legend says of open marks, if these series have any."""
    return VACUOUS if any(map(is_vacuous, series)) else ""


def explanation(series: Sequence[Series], metrics: Sequence[Metric]) -> str:
    """Return a sentence for a caption on what the marks of these series are."""
    if any(_interval(one, metric) for one in series for metric in metrics):
        return "Marks are means, dashes are seeds, and bars are 95% Student-t intervals."
    if any(len(one.cells) > 1 for one in series):
        return "Marks are means and dashes are seeds, which are too few for an interval."
    return "Each mark is one seed."
