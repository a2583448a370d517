"""The picture under a report's findings: utility against what the strongest attacker gets."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fleetveil.metric import Metric
from fleetveil.report import drawing
from fleetveil.report.results import Series
from fleetveil.sections.attacks import strongest_attacker

_MOST_SETTINGS = 16  # More would not fit the legend.
_MARKERS = "osD^vP*X"


class Point(NamedTuple):
    leakage: float
    utility: float


def undominated(points: Sequence[Point], higher_is_better: bool) -> list[Point]:
    """Return the points that no other matches in both ways and beats in one, from the least leakage up."""
    sign = 1 if higher_is_better else -1
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.leakage, -sign * point.utility)):
        if not kept or sign * point.utility > sign * kept[-1].utility:
            kept.append(point)
    return kept


def figure(series: Sequence[Series], metric: Metric) -> Figure | None:
    """Draw a dot for each attacked setting, and their frontier. Return None if fewer than two are."""
    attacked = [(one, strongest_attacker(one)) for one in series if math.isfinite(one.mean(metric.name))]
    shown = [(one, attacker) for one, attacker in attacked if attacker]
    if not 2 <= len(shown) <= _MOST_SETTINGS:
        return None
    drawn, [[axes]] = drawing.panels(1, 1, 3.4)
    colours = drawing.colours(series)
    markers = {mechanism: itertools.cycle(_MARKERS) for mechanism in colours}
    points = [Point(attacker.accuracy, one.mean(metric.name)) for one, attacker in shown]
    for (one, _), point in zip(shown, points, strict=True):
        marker = next(markers[one.mechanism])
        axes.plot(*point, marker, color=colours[one.mechanism], markersize=7, label=one.label, zorder=3)
    best = undominated(points, higher_is_better=metric.better == "higher")
    leakages, utilities = zip(*best, strict=True)
    # The last point's utility is to be had at any greater leakage too.
    steps = ([*leakages, 1], [*utilities, utilities[-1]])
    axes.step(*steps, where="post", color=drawing.GREY, linewidth=1, label="frontier")
    axes.axvline(shown[0][1].chance, color=drawing.GREY, linestyle="-.", linewidth=1, label="chance")
    axes.set(xlim=(0, drawing.FULL_SCALE), xlabel="accuracy of the strongest attacker (lower is better)")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    drawing.label_y_axis(axes, metric)
    axes.set_ylabel(f"{axes.get_ylabel()}, {metric.better} is better")
    drawn.legend(loc="outside right center")
    return drawn
