"""Draws the PSA paper's Figs. 1, 2, 3 and 5a from valid sensitivities: `python -m ...psa_figures FOLDER`."""

import html
import math
import sys
from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fleetveil.files import write_text
from fleetveil.privacy.secure import studies
from fleetveil.report import export
from fleetveil.report.drawing import GREY, STYLE, data_uri, panels, svg
from fleetveil.report.summary import write_csv

_RESOLUTIONS, _DEPTHS, _MNIST = range(1, 5), range(2, 7), 1290


def _margins(axes: Axes) -> None:
    clients = [2**power for power in range(3, 13)]
    x, found = np.log(clients) / math.log(3), [studies.exact_margin(count)["margin"] for count in clients]
    slope, start = np.polyfit(x, found, 1)
    axes.plot(x, found, "o", label="least margin, without noise")
    axes.plot(x, start + slope * x, color=GREY, label=f"fit, with slope {slope:.3f}")
    axes.set(
        title="1a: margin at a carry probability of 0.001", xlabel="log₃ of the clients", ylabel="digits"
    )


def _hexagonal(axes: Axes) -> None:
    failures = studies.a2_failures()
    for name, label in [
        ("outside_alphabet", "outside the alphabet"),
        ("outside_closed_cell", "other than by a tie"),
    ]:
        axes.plot(_RESOLUTIONS, [100 * layer[name] for layer in failures], "o-", label=label)
    axes.set(
        title="1b: digits of the A2 chain", xlabel="layer, from the finest", ylabel="%", xticks=_RESOLUTIONS
    )


def _box(axes: Axes) -> None:
    fills = (np.arange(1, 41) + 0.5) / 40.5
    axes.plot(fills, [studies.box_ratio(fill) for fill in fills], ".-", label="true sensitivities")
    axes.set(title="2a: a box", xlabel="share of the range filled", ylabel="layered ε / flat ε", xscale="log")


def _ball(axes: Axes, gamma: float | None = None) -> None:
    axes.plot(_DEPTHS, [studies.layering_ratio(_MNIST, None, depth) for depth in _DEPTHS], "o-", label="ball")
    if gamma:
        rotated = [studies.layering_ratio(2048, gamma, depth) for depth in _DEPTHS]
        axes.plot(_DEPTHS, rotated, "o-", label=f"rotated, γ = {gamma:g}")
    title = f"{'5a' if gamma else '2b'}: {_MNIST:,} parameters"
    axes.set(title=title, xlabel="layers", ylabel="layered ε / flat ε", xticks=_DEPTHS, ylim=(0, None))


def _truncation(axes: Axes) -> None:
    for source in ("uniform", "Gaussian"):
        found = [studies.truncation(source, resolution) for resolution in _RESOLUTIONS]
        axes.plot(_RESOLUTIONS, [one["error"] for one in found], "o-", label=source)
        axes.fill_between(
            _RESOLUTIONS, [one["lower"] for one in found], [one["upper"] for one in found], alpha=0.2
        )
    _by_resolution(axes, "3a: one client, in Theorem 4's bounds", "squared error (steps²)")


def _sources(axes: Axes) -> None:
    found = [studies.error_sources(resolution) for resolution in _RESOLUTIONS]
    for name in ("total", "quantisation"):
        axes.plot(_RESOLUTIONS, [one[name] for one in found], "o-", label=name)
    _by_resolution(axes, "3b: 1,000 clients, 64 values, ε = 4", "squared error (steps²)")


def _bias(axes: Axes) -> None:
    for spread, label in [(40 / math.sqrt(_MNIST), "a clipped update"), (20, "rotated, γ = 2")]:
        shares = [studies.recovered_share(resolution, spread) for resolution in _RESOLUTIONS]
        axes.plot(_RESOLUTIONS, shares, "o-", label=label)
    _by_resolution(axes, "Bias of a coarse release", "share of the value recovered", "linear")


def _by_resolution(axes: Axes, title: str, label: str, scale: str = "log") -> None:
    axes.set(title=title, xlabel="layers released", ylabel=label, xticks=_RESOLUTIONS, yscale=scale)


_FIGURES: dict[str, tuple[str, tuple[Callable[[Axes], None], Callable[[Axes], None]]]] = {
    "fig1": (
        "Exact, for uniform digits. Every failure of the hexagonal chain is a tie.",
        (_margins, _hexagonal),
    ),
    "fig2": (
        "The cost of a stage for each layer. The paper's ratios use other sensitivities.",
        (_box, _ball),
    ),
    "fig3": (
        "Finer layers cut the quantisation error, and each adds its own noise.",
        (_truncation, _sources),
    ),
    "fig5a": (
        "Rotation fills the alphabet. Without it, small values have no coarse digits, and a coarse release "
        "loses them.",
        (lambda axes: _ball(axes, gamma=2), _bias),
    ),
}


def write(folder: Path) -> None:
    """A page, each figure as PDF and SVG, and their points in one CSV."""
    page = ['<!doctype html><meta charset="utf-8"><title>PSA without training</title>']
    page += [
        '<body style="font: 15px system-ui; max-width: 68rem; margin: auto"><h1>PSA without training</h1>'
    ]
    points: list[tuple[object, ...]] = [("panel", "series", "x", "y")]
    for name, (caption, painters) in _FIGURES.items():
        with mpl.rc_context(
            STYLE | {"text.parse_math": True}
        ):  # For the powers of ten; no label is a user's.
            figure, [row] = panels(1, 2, 3.3)
            for paint, axes in zip(painters, row, strict=True):
                paint(axes)
                axes.legend()
                points += [(axes.get_title(), *point) for line in axes.lines for point in _points(line)]
            drawn = data_uri(export.figure(folder, name, figure, svg(figure)))
        page.append(f'<img style="width: 100%" src="{drawn}" alt="{name}"><p>{html.escape(caption)}</p>')
    write_csv(folder / "points.csv", points)
    write_text(folder / "report.html", "\n".join(page))


def _points(line: Line2D) -> list[tuple[object, float, float]]:
    return [(line.get_label(), x, y) for x, y in np.asarray(line.get_xydata()).tolist()]


if __name__ == "__main__":
    write(Path(sys.argv[1]))
