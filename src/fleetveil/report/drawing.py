"""What all figures share: their style, their colours, their axes, and how they get into the page."""

import base64
import io
import itertools
import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fleetveil.metric import Metric
from fleetveil.privacy.labels import REFERENCE_MECHANISM
from fleetveil.report.results import Series

WIDTH_IN = 10.0
MOST_PANELS = 12
FULL_SCALE = 1.04  # The end of an axis of percentages, with room for a dot at 100%.
GREY = "#6b7280"
_BLACK = "#111827"
# Okabe and Ito's colours, which stay apart under colour blindness.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#6A3D9A")
_MOST_LEGEND_COLUMNS = 6
_WARNING_COLOUR = "#92400e"
_WARNING_LINE_CHARACTERS = 140
_WARNING_LINE_HEIGHT_IN = 0.18
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "fleetveil",
    "text.parse_math": False,  # A dollar sign in a user's label stays one.
}


def colours(series: Sequence[Series]) -> dict[str, str]:
    """Return each mechanism's colour, which is the same in every figure of a report."""
    mechanisms = dict.fromkeys(one.mechanism for one in series if one.mechanism != REFERENCE_MECHANISM)
    return {REFERENCE_MECHANISM: _BLACK} | dict(zip(mechanisms, itertools.cycle(_PALETTE)))


def panels(
    rows: int, columns: int, row_height_in: float, **shared: bool | str
) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure of the page's width and its grid of panels. `shared` is `sharex` or `sharey`."""
    figure = Figure(figsize=(WIDTH_IN, rows * row_height_in), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
    return figure, grid.tolist()


def axis_label(metric: Metric) -> str:
    return metric.axis_label or metric.heading


def label_y_axis(axes: Axes, metric: Metric) -> None:
    axes.set_ylabel(axis_label(metric))
    if metric.is_percentage:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif metric.is_scientific:
        axes.yaxis.set_major_formatter("{x:.2g}")


def chance_line(axes: Axes, chance: float) -> None:
    axes.axhline(chance, color=GREY, linestyle="-.", linewidth=1, label="chance")


def legend_below(figure: Figure) -> None:
    """Add one legend for all the panels, in rows of equal length."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        rows = math.ceil(len(entries) / _MOST_LEGEND_COLUMNS)
        columns = math.ceil(len(entries) / rows)
        figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def warn_above(figure: Figure, warning: str) -> None:
    """Write a warning into the figure itself, so that it stays with an exported copy."""
    lines = textwrap.wrap(warning, _WARNING_LINE_CHARACTERS, break_on_hyphens=False)
    figure.set_figheight(figure.get_figheight() + len(lines) * _WARNING_LINE_HEIGHT_IN)
    figure.suptitle("\n".join(lines), fontsize="medium", color=_WARNING_COLOUR)


def svg(figure: Figure) -> bytes:
    """Return the figure as SVG without a date, so that the same results give the same bytes."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return drawn.getvalue()


def data_uri(drawn_svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(drawn_svg).decode()
