"""What all figures share: their size and style, each mechanism's look, their legend, and their file."""

import base64
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter

from fleetveil.metric import Metric
from fleetveil.privacy.labels import REFERENCE_MECHANISM
from fleetveil.report.numbers import typeset
from fleetveil.report.results import Series

# A figure is drawn at the size at which a journal of two columns prints it.
COLUMN_IN = 3.4
TWO_COLUMNS_IN = 7.0
MOST_PANELS = 12
FULL_SCALE = 1.0  # The end of an axis of percentages. A dot on it needs `clip_on=False`.
GREY = "#6b7280"
POINTS_PER_INCH = 72
TEXT_PT = 7
LINE_HEIGHT_IN = 1.25 * TEXT_PT / POINTS_PER_INCH
CHANCE_LINESTYLE = "-."
STYLE: dict[Any, Any] = {
    "font.size": TEXT_PT,
    "axes.titlesize": TEXT_PT,
    "axes.titlepad": 4,
    "axes.labelpad": 3,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.05,
    "grid.color": "#e5e7eb",
    "grid.linewidth": 0.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.4,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 3,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "fleetveil",
    "text.parse_math": False,  # A dollar sign in a user's label stays one.
}

_BLACK = "#111827"
# Okabe and Ito's colours, which stay apart under colour blindness.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#6A3D9A")
_MARKERS = "s^Dv<>phP"
_LINESTYLES = ((0, (4, 1.5)), "-", (0, (1.5, 1)), (0, (5, 1, 1, 1)), (0, (7, 1.5)))
_MARGIN_IN = 0.1
_LEGEND_HANDLE_IN = 4.7 * TEXT_PT / POINTS_PER_INCH  # With the gaps on both sides of its text.
# After a comma, between words that no equals sign joins, between any words, and at last anywhere.
_BREAKS = ("(?<=, )", "(?<=[^=] )(?!=)", "(?<= )", "")
_WARNING_COLOUR = "#92400e"


@dataclass(frozen=True)
class Look:
    """How a mechanism is drawn. Its marker and its line tell it from the others in greyscale too."""

    colour: str
    marker: str
    linestyle: Any  # As Matplotlib takes it.

    def plot(self, axes: Axes, xs: Any, ys: Any, **options: Any) -> Line2D:
        """Draw a line with markers in this look. `options` go to `Axes.plot`, and replace the look's own."""
        own = {"color": self.colour, "marker": self.marker, "linestyle": self.linestyle, "clip_on": False}
        [line] = axes.plot(xs, ys, **own | options)
        line.set_in_layout(False)
        return line


def endless_looks() -> Iterator[Look]:
    """Return one look after another, for lines that differ in something else than their mechanism."""
    return map(Look, *map(itertools.cycle, (_PALETTE, _MARKERS, _LINESTYLES)))


def looks(series: Sequence[Series]) -> dict[str, Look]:
    """Return each mechanism's look, which is the same in every figure of a report."""
    return looks_of_mechanisms([one.mechanism for one in series])


def looks_of_mechanisms(names: Sequence[str]) -> dict[str, Look]:
    """Return a look for each mechanism, dealt out in the order in which they first appear."""
    mechanisms = dict.fromkeys(name for name in names if name != REFERENCE_MECHANISM)
    others = endless_looks()
    return {REFERENCE_MECHANISM: Look(_BLACK, "o", "-")} | dict(zip(mechanisms, others, strict=False))


def colours(series: Sequence[Series]) -> dict[str, str]:
    """Return each mechanism's colour."""
    return {mechanism: look.colour for mechanism, look in looks(series).items()}


def panels(
    rows: int, columns: int, row_height_in: float, width_in: float | None = None, **shared: bool | str
) -> tuple[Figure, list[list[Axes]]]:
    """Return a figure and its grid of panels. `shared` is `sharex` or `sharey`.

    Without a width, stacked panels take one column of a journal, and panels side by side take two.
    """
    if width_in is None:
        width_in = COLUMN_IN if columns == 1 else TWO_COLUMNS_IN
    figure = Figure(figsize=(width_in, rows * row_height_in), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
    return figure, grid.tolist()


def heighten(figure: Figure, by_in: float) -> None:
    """Make room for text, so that the panels keep their height."""
    figure.set_figheight(figure.get_figheight() + by_in)


@cache
def text_width_in(text: str) -> float:
    """Return the printed width of a text's longest line."""
    font = FontProperties(size=TEXT_PT)
    widths_pt = [
        text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n")
    ]
    return max(widths_pt) / POINTS_PER_INCH


def wrapped_to(width_in: float, text: str) -> str:
    """Return the text in lines that are no wider than this, broken after a comma where that is enough."""
    lines = [""]
    for piece in _pieces(" ".join(text.split()), width_in, _BREAKS):
        if text_width_in((lines[-1] + piece).strip()) > width_in:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.strip() for line in lines if line.strip())


def _pieces(text: str, width_in: float, breaks: Sequence[str]) -> list[str]:
    """Return a text cut into parts that fit, at the first kinds of break that make them fit."""
    if not breaks or text_width_in(text.strip()) <= width_in:
        return [text]
    return [piece for part in re.split(breaks[0], text) for piece in _pieces(part, width_in, breaks[1:])]


def lines_in(text: str) -> int:
    return len(text.splitlines())


def tick_text(value: float) -> str:
    """Return a number as a journal sets it, such as 1,500 or 0.25 or 2 × 10⁻⁵."""
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return typeset(value, "{:,g}")
    digits = f"{abs(value):e}".partition("e")[0].rstrip("0").partition(".")[2]
    return typeset(value, f"{{:.{len(digits)}e}}")


def format_ticks(axis: Axis, as_percentage: bool = False) -> None:
    """Set the numbers of an axis as a journal does. Call it after the axis has its scale."""
    if as_percentage:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{tick_text(100 * value)}%"))
    else:
        axis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))


def axis_label(metric: Metric) -> str:
    return metric.axis_label or metric.heading


def label_y_axis(axes: Axes, metric: Metric, height_in: float = math.inf) -> None:
    """Name the metric beside a panel of this height, and format its numbers."""
    axes.set_ylabel(wrapped_to(height_in, axis_label(metric)))
    format_ticks(axes.yaxis, metric.is_percentage)


def chance_line(axes: Axes, chance: float) -> None:
    axes.axhline(chance, color=GREY, linestyle=CHANCE_LINESTYLE, linewidth=0.8, label="chance")


def legend_below(figure: Figure, further: Sequence[Artist] = (), note: str = "") -> None:
    """Add one legend for all the panels, in as many columns as fit, and make the figure taller by it.

    `further` are labelled entries that stand for nothing in a panel. They come last, and `note` comes first.
    """
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    entries |= {str(handle.get_label()): handle for handle in further}
    if not entries and not note:
        return
    room_in = figure.get_figwidth() - _MARGIN_IN
    # Long labels may take less height in two lines, if that makes room for a second column.
    choices = [
        _legend_columns([wrapped_to(width_in - _LEGEND_HANDLE_IN, label) for label in entries], room_in)
        for width_in in (room_in, room_in / 2)
    ]
    columns = min(choices, key=_legend_height_in)
    texts = [text for column in columns for text in column]
    title = wrapped_to(room_in, note)
    figure.legend(list(entries.values()), texts, title=title, loc="outside lower center", ncols=len(columns))
    heighten(figure, lines_in(title) * LINE_HEIGHT_IN + _legend_height_in(columns))


def _legend_height_in(columns: Sequence[Sequence[str]]) -> float:
    return max(sum(lines_in(text) + 0.2 for text in column) for column in columns) * LINE_HEIGHT_IN


def _legend_columns(texts: Sequence[str], room_in: float) -> list[list[str]]:
    """Return a legend's columns as Matplotlib fills them, for the fewest rows that fit into this width."""
    for rows in range(1, len(texts)):
        count = math.ceil(len(texts) / rows)
        shortest, longer_columns = divmod(len(texts), count)
        remaining = iter(texts)
        columns = [
            list(itertools.islice(remaining, shortest + (column < longer_columns))) for column in range(count)
        ]
        if sum(_LEGEND_HANDLE_IN + max(map(text_width_in, own)) for own in columns) <= room_in:
            return columns
    return [list(texts)]


def warn_above(figure: Figure, warning: str) -> None:
    """Write a warning into the figure itself, so that it stays with an exported copy."""
    text = wrapped_to(figure.get_figwidth() - 2 * _MARGIN_IN, warning)
    heighten(figure, lines_in(text) * LINE_HEIGHT_IN)
    figure.suptitle(text, fontsize="medium", color=_WARNING_COLOUR)


def svg(figure: Figure) -> bytes:
    """Return the figure as SVG without a date, so that the same results give the same bytes."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return drawn.getvalue()


def data_uri(drawn_svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(drawn_svg).decode()
