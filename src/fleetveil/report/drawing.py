"""What all figures share: their style, their colours, and how they get into the page."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fleetveil.report.results import Series

WIDTH_IN = 10.0
GREY = "#6b7280"
# Okabe and Ito's colours, which stay apart under colour blindness.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6D31", "#6A3D9A")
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
    """By mechanism, the same in every figure of a report."""
    private = dict.fromkeys(one.mechanism for one in series if one.mechanism != "none")
    return {"none": "#111827", **{name: _PALETTE[at % len(_PALETTE)] for at, name in enumerate(private)}}


def panels(
    rows: int, columns: int, row_height_in: float, **shared: bool | str
) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure(figsize=(WIDTH_IN, rows * row_height_in), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
    return figure, grid.tolist()


def legend_below(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = math.ceil(len(entries) / math.ceil(len(entries) / 6))
        figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=columns)


def svg(figure: Figure) -> bytes:
    drawn = io.BytesIO()
    figure.savefig(drawn, format="svg", metadata={"Date": None, "Creator": None})
    return drawn.getvalue()


def data_uri(drawn: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(drawn).decode()
