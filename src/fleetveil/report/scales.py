"""The scales, limits and ticks of axes. However narrow a panel is, its numbers do not touch."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, Locator, MaxNLocator, NullLocator

from fleetveil.metric import Metric
from fleetveil.report import drawing
from fleetveil.report.marks import INTERVAL
from fleetveil.report.numbers import typeset

Direction = Literal["x", "y"]

_GAP_IN = 0.04  # Between two numbers.
_MOST_STEPS = 5
_MOST_ZEROS = 3  # With more, all of a logarithmic axis is in powers of ten.
_LOG_SPAN = 100  # A metric whose values differ by more than this factor gets a logarithmic axis.
_LOG_SPAN_OF_A_SETTING = 10
_CROWDING_SPAN = 3
_NEGLIGIBLE = 1e-9  # Of the largest value. What is smaller is rounding error, and is drawn as zero is.
_MARGIN = 0.07  # Of the span of the values.


class _SpacedTicks(Locator):
    """Those of some values, from the lowest up, whose numbers have room."""

    def __init__(self, values: Sequence[float]) -> None:
        self.values = values

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        kept: list[float] = []
        for value in self.values:
            if not kept or _have_room(self.axis, kept[-1], value):
                kept.append(value)
        return kept


class _RoundTicks(Locator):
    """Round values at equal steps, as many as have room."""

    def __init__(self, integer: bool) -> None:
        self.integer = integer

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = self.axis.get_view_interval()
        choices = _round_values(low, high, self.integer)
        for ticks in choices:
            if all(_have_room(self.axis, *pair) for pair in itertools.pairwise(ticks)):
                return ticks
        return choices[-1][:1]


@lru_cache  # Matplotlib asks each axis for its ticks dozens of times.
def _round_values(low: float, high: float, integer: bool) -> list[list[float]]:
    """Return lists of round values within these limits, from the longest list to just two values."""
    choices = []
    for steps in range(_MOST_STEPS, 0, -1):
        locator = MaxNLocator(steps, steps=[1, 2, 5, 10], integer=integer)
        choices.append([tick for tick in locator.tick_values(low, high) if low <= tick <= high])
    return [*choices, choices[0][:1] + choices[0][-1:]]


def _have_room(axis: Axis, lower: float, higher: float) -> bool:
    """Return whether the numbers of two ticks stay apart."""
    start, end, first, second = axis.get_transform().transform([*axis.get_view_interval(), lower, higher])
    width_in, height_in = np.array(axis.axes.bbox.size) / axis.axes.figure.dpi
    share = (second - first) / (end - start)
    if not isinstance(axis, XAxis):
        return bool(share * height_in >= drawing.LINE_HEIGHT_IN + _GAP_IN)
    text = axis.get_major_formatter()
    needed_in = (drawing.text_width_in(text(lower)) + drawing.text_width_in(text(higher))) / 2
    return bool(share * width_in >= needed_in + _GAP_IN)


def round_ticks(axis: Axis, as_percentage: bool = False, integer: bool = False) -> None:
    """Give a linear axis round numbers."""
    axis.set_major_locator(_RoundTicks(integer))
    drawing.format_ticks(axis, as_percentage)


def ticks_at(axis: Axis, values: Sequence[float]) -> None:
    """Give an axis a tick at each of these rising values, and a number where one has room."""
    axis.set_major_locator(_SpacedTicks(values))
    axis.set_minor_locator(FixedLocator(values))
    axis.set_tick_params(which="minor", label1On=False)
    drawing.format_ticks(axis)


def scale_setting(axes: Axes, values: Sequence[float], prefer_log: bool = False) -> None:
    """Give the horizontal axis a scale on which a setting's rising values stand apart, and their ticks."""
    positive = [value for value in values if value > 0]
    is_wide = bool(positive) and positive[-1] >= _LOG_SPAN_OF_A_SETTING * positive[0]
    if values[0] > 0 and (prefer_log or is_wide):
        axes.set_xscale("log")
    elif values[0] == 0 and is_wide:
        axes.set_xscale("symlog", linthresh=positive[0], linscale=0.4)
    ticks_at(axes.xaxis, values)


def fit_metric(panels: Sequence[Axes], direction: Direction, metric: Metric) -> None:
    """Give panels one scale for a metric. It holds all that they show, and ends where the metric does."""
    lines = [line for axes in panels for line in axes.lines]
    ends = [axes.dataLim.intervalx if direction == "x" else axes.dataLim.intervaly for axes in panels]
    drawn = _finite([*ends, *(_values(line, direction) for line in lines)])
    low, high = (drawn.min(), drawn.max()) if len(drawn) else (0, 0)
    least, most = (end / metric.divisor for end in metric.range)
    if low < least or high > most:  # Then the range is not this metric's.
        least, most = -math.inf, math.inf
    if metric.is_percentage and math.isfinite(most - least):
        low, high = least, most
    # An interval may end just above zero, which is no reason for a logarithmic axis.
    measured = _finite([_values(line, direction) for line in lines if line.get_label() != INTERVAL])
    smallest = measured[measured > _NEGLIGIBLE * high].min(initial=math.inf)
    is_wide = low >= 0 and not metric.is_percentage and measured.max(initial=0) > _LOG_SPAN * smallest
    for axes in panels:
        if is_wide:
            _scale_by_decades(axes, direction, low, smallest, high)
        else:
            margin = _MARGIN * (high - low or abs(high) or 1)
            axes.set(**{f"{direction}lim": (max(low - margin, least), min(high + margin, most))})
            round_ticks(axes.xaxis if direction == "x" else axes.yaxis, metric.is_percentage)


def spread_low_values(axes: Axes) -> None:
    """Make the vertical axis logarithmic if a few high values would crowd the others together."""
    drawn = _finite([_values(line, "y") for line in axes.lines])
    low, high = drawn.min(), drawn.max()
    if axes.get_yscale() != "linear" or low <= 0 or high < _CROWDING_SPAN * low:
        return
    margin = (high / low) ** _MARGIN
    axes.set(yscale="log", ylim=(low / margin, high * margin))
    exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [digits * 10.0**exponent for exponent in exponents for digits in (1, 1.5, 2, 3, 5, 7)]
    ticks_at(axes.yaxis, [tick for tick in ticks if low / margin <= tick <= high * margin])


def _values(line: Line2D, direction: Direction) -> np.ndarray:
    """Return a line's values along an axis. A line that spans the whole axis, such as chance, has none."""
    assert line.axes is not None
    spanning = line.axes.get_yaxis_transform() if direction == "x" else line.axes.get_xaxis_transform()
    if line.get_transform() is spanning:
        return np.array([])
    return np.asarray(line.get_xdata() if direction == "x" else line.get_ydata(), dtype=float)


def _finite(arrays: Sequence[np.ndarray]) -> np.ndarray:
    values = np.concatenate([[], *arrays])
    return values[np.isfinite(values)]


def _scale_by_decades(axes: Axes, direction: Direction, low: float, smallest: float, high: float) -> None:
    """Make an axis logarithmic. Below the decade of the `smallest` measurement, it runs straight to zero."""
    axis = axes.xaxis if direction == "x" else axes.yaxis
    set_scale = axes.set_xscale if direction == "x" else axes.set_yscale
    exponents = range(math.floor(math.log10(smallest)), math.floor(math.log10(high)) + 1)
    decades = [10.0**exponent for exponent in exponents]
    from_zero = low < decades[0]
    if from_zero:
        set_scale("symlog", linthresh=decades[0], linscale=max(0.5, len(decades) / 6))
    else:
        set_scale("log")
    axes.set(**{f"{direction}lim": (0 if from_zero else decades[0], 1.5 * high)})
    axis.set_major_locator(_SpacedTicks([0, *decades] if from_zero else decades))
    axis.set_minor_locator(NullLocator())
    if max(map(abs, exponents)) > _MOST_ZEROS:
        axis.set_major_formatter(FuncFormatter(lambda value, _: typeset(value, "{:.0e}")))
    else:
        drawing.format_ticks(axis)
