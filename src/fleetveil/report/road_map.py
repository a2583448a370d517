"""The map, with its origins, destination and radio coverage."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.stats import binom

from fleetveil.files import read_json
from fleetveil.report.drawing import GREY, legend_below, panels
from fleetveil.report.results import CellResult
from fleetveil.traffic.roads import Roads
from fleetveil.traffic.scenario import ScenarioSettings

_MOST_NAMES = 30
_CONTACT_LEVELS = (0.01, 0.1, 0.5, 0.9, 1.0)


def draw(cell: CellResult) -> Figure:
    roads = Roads(**read_json(cell.folders["scenario"] / "roads.json"))
    scenario = ScenarioSettings.model_validate(cell.config["scenario"])
    figure, [[axes]] = panels(1, 1, 4.4 if len(roads.junctions) <= _MOST_NAMES else 7)
    axes.set(aspect="equal", xlabel="m", ylabel="m")
    axes.grid(False)
    axes.add_collection(
        LineCollection(roads.shapes, colors=GREY, linewidths=1 if len(roads.shapes) < 500 else 0.4)
    )
    axes.autoscale_view()
    for edges, colour, label in [
        (scenario.origins, "#D55E00", "origin"),
        ([scenario.destination], "#009E73", "destination"),
    ]:
        for edge in edges:
            _mark_edge(axes, edge, np.array(roads.shapes[roads.edges.index(edge)]), colour, label)
    if len(roads.junctions) <= _MOST_NAMES:
        for name, place in roads.junctions.items():
            axes.annotate(name, place, xytext=(5, 6), textcoords="offset points", color=GREY)
    if "contacts" in cell.folders:
        _coverage(figure, axes, cell, np.array(scenario.rsu_sites(roads)))
    sites = np.transpose(scenario.rsu_sites(roads))
    axes.plot(*sites, marker="^", markersize=10, color="#0b3d6b", linestyle="", label="RSU")
    legend_below(figure)
    return figure


def _mark_edge(axes: Axes, name: str, shape: np.ndarray, colour: str, label: str) -> None:
    axes.add_line(Line2D(*shape.T, color=colour, linewidth=2.5, label=label))
    start, end = shape[(len(shape) - 1) // 2], shape[(len(shape) + 1) // 2]
    # Before the middle and to the right, so that the two directions of a road keep their marks apart.
    place, heading = (
        start + 0.35 * (end - start),
        (end - start) / max(float(np.linalg.norm(end - start)), 1e-9),
    )
    arrow = {"arrowstyle": "-|>", "color": colour, "mutation_scale": 16}
    axes.annotate("", tuple(place + (end - start) / 20), tuple(place), arrowprops=arrow)
    aside = (16 * heading[1], -11 * heading[0])
    axes.annotate(
        name, tuple(place), aside, textcoords="offset points", color=colour, ha="center", va="center"
    )


def _coverage(figure: Figure, axes: Axes, cell: CellResult, rsus: np.ndarray) -> None:
    """How likely contact with some RSU is at one moment, from the beacons that ns-3 delivered."""
    beacons, link = pd.read_parquet(cell.folders["contacts"] / "beacons.parquet"), cell.config["link"]
    contact = binom.sf(link["contact_beacons"] - 1, link["contact_window_beacons"], beacons["heard_rate"])
    reach_m = beacons["distance_m"][contact >= _CONTACT_LEVELS[0] / 2].max()
    if np.isfinite(reach_m):
        corners = rsus.min(axis=0) - 1.05 * reach_m, rsus.max(axis=0) + 1.05 * reach_m
        x, y = np.meshgrid(*np.linspace(*corners, 121 if len(rsus) == 1 else 301).T)
        each = [
            np.interp(np.hypot(x - east, y - north), beacons["distance_m"], contact) for east, north in rsus
        ]
        chance = 1 - np.prod(np.subtract(1, each), axis=0)
        shades = ["#eaf3fb", "#cfe3f5", "#a9cdee", "#7db3e3"]
        filled = axes.contourf(x, y, chance, _CONTACT_LEVELS, colors=shades, zorder=0)
        figure.colorbar(filled, ax=axes, label="chance of being in contact", shrink=0.7)
        axes.use_sticky_edges = False
