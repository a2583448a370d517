"""The report's section with the map, its origins and destination, and the radio's coverage."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fleetveil.files import read_json
from fleetveil.report.blocks import Chart, Section
from fleetveil.report.drawing import GREY, legend_below, panels
from fleetveil.report.general import SECTIONS
from fleetveil.report.results import CellResult, Series, SweepResult
from fleetveil.traffic.roads import Roads
from fleetveil.traffic.scenario import ScenarioSettings

_MOST_MAPS = 4
_MOST_NAMED_JUNCTIONS = 30
_MOST_THICK_ROADS = 500
_CONTACT_LEVELS = (0.01, 0.1, 0.5, 0.9, 1.0)
_CONTACT_SHADES = ["#eaf3fb", "#cfe3f5", "#a9cdee", "#7db3e3"]
_LINK_KEYS_NOT_ON_THE_MAP = ("name", "resume", "broadcast")


@SECTIONS.add
def maps(sweep: SweepResult) -> Iterator[Section]:
    cells = _cells_with_distinct_maps(sweep.series)[:_MOST_MAPS]
    charts = []
    for number, cell in enumerate(cells, start=1):
        text = caption(cell)
        if len(cells) > 1:
            text += f" As in {cell.name}."
        link = cell.config["link"]["name"]
        charts.append(Chart(f"map_{number}", _draw(cell), text, link, compares_cells=False))
    if charts:
        yield Section(40, "Map and radio coverage", charts)


def _cells_with_distinct_maps(series: Sequence[Series]) -> list[CellResult]:
    """Return a cell for each scenario and radio. Where some have a coverage to draw, return only those."""
    by_map = {}
    for one in series:
        if one.scenario_folder:
            link = one.config["link"] | dict.fromkeys(_LINK_KEYS_NOT_ON_THE_MAP)
            by_map[json.dumps([one.config["scenario"], link], sort_keys=True)] = one.first
    with_coverage = [cell for cell in by_map.values() if "contacts" in cell.folders]
    return with_coverage or list(by_map.values())


def caption(cell: CellResult) -> str:
    """Return a sentence on what the coverage of a cell's map shows."""
    link = cell.config["link"]
    if link["name"] == "ideal":
        return "Every vehicle is reached everywhere."
    if "contacts" not in cell.folders:
        return "This link's coverage was not surveyed."
    return (
        f"Contact is {link['contact_beacons']} of the last {link['contact_window_beacons']} beacons heard, "
        "at the rates that ns-3 measured."
    )


def _draw(cell: CellResult) -> Figure:
    roads = Roads(**read_json(cell.folders["scenario"] / "roads.json"))
    scenario = ScenarioSettings.model_validate(cell.config["scenario"])
    is_small = len(roads.junctions) <= _MOST_NAMED_JUNCTIONS
    figure, axes = draw_roads(roads, height_in=4.4 if is_small else 7)
    for edge in scenario.origins:
        _mark_edge(axes, roads, edge, "#D55E00", "origin")
    _mark_edge(axes, roads, scenario.destination, "#009E73", "destination")
    if is_small:
        for name, point in roads.junctions.items():
            axes.annotate(name, point, xytext=(5, 6), textcoords="offset points", color=GREY)
    draw_rsus(figure, axes, cell, np.array(scenario.rsu_sites(roads)))
    return figure


def draw_roads(roads: Roads, height_in: float) -> tuple[Figure, Axes]:
    """Return a figure of one panel with these roads in grey."""
    figure, [[axes]] = panels(1, 1, height_in)
    axes.set(aspect="equal", xlabel="m", ylabel="m")
    axes.grid(False)
    road_width = 1 if len(roads.shapes) < _MOST_THICK_ROADS else 0.4
    axes.add_collection(LineCollection(roads.shapes, colors=GREY, linewidths=road_width))
    axes.autoscale_view()
    return figure, axes


def draw_rsus(figure: Figure, axes: Axes, cell: CellResult, rsus: np.ndarray) -> None:
    """Add the RSUs at these positions, their coverage if it was surveyed, and the legend."""
    if "contacts" in cell.folders:
        _shade_coverage(figure, axes, cell, rsus)
    axes.plot(*rsus.T, marker="^", markersize=10, color="#0b3d6b", linestyle="", label="RSU")
    legend_below(figure)


def _mark_edge(axes: Axes, roads: Roads, edge: str, colour: str, label: str) -> None:
    shape = np.array(roads.shapes[roads.edges.index(edge)])
    axes.add_line(Line2D(*shape.T, color=colour, linewidth=2.5, label=label))
    start = shape[(len(shape) - 1) // 2]
    segment = shape[(len(shape) + 1) // 2] - start
    # The mark is before the middle and to the right, so that a road's two directions keep theirs apart.
    point = start + 0.35 * segment
    east, north = segment / max(float(np.linalg.norm(segment)), 1e-9)
    to_the_right = (16 * north, -11 * east)
    arrow = {"arrowstyle": "-|>", "color": colour, "mutation_scale": 16}
    axes.annotate("", tuple(point + segment / 20), tuple(point), arrowprops=arrow)
    axes.annotate(
        edge, tuple(point), to_the_right, textcoords="offset points", color=colour, ha="center", va="center"
    )


def _shade_coverage(figure: Figure, axes: Axes, cell: CellResult, rsus: np.ndarray) -> None:
    """Shade how likely contact with some RSU is at one moment, from the beacons that ns-3 delivered."""
    from scipy.stats import binom  # It loads slowly, and most reports shade no coverage.

    beacons = pd.read_parquet(cell.folders["contacts"] / "beacons.parquet")
    link = cell.config["link"]
    contact = binom.sf(link["contact_beacons"] - 1, link["contact_window_beacons"], beacons["heard_rate"])
    reach_m = beacons["distance_m"][contact >= _CONTACT_LEVELS[0] / 2].max()
    if not np.isfinite(reach_m):
        return
    south_west = rsus.min(axis=0) - 1.05 * reach_m
    north_east = rsus.max(axis=0) + 1.05 * reach_m
    steps = np.linspace(south_west, north_east, 121 if len(rsus) == 1 else 301)
    x, y = np.meshgrid(steps[:, 0], steps[:, 1])
    out_of_contact = np.ones_like(x)
    for east, north in rsus:
        distance_m = np.hypot(x - east, y - north)
        out_of_contact *= 1 - np.interp(distance_m, beacons["distance_m"], contact)
    filled = axes.contourf(x, y, 1 - out_of_contact, _CONTACT_LEVELS, colors=_CONTACT_SHADES, zorder=0)
    figure.colorbar(filled, ax=axes, label="chance of being in contact", shrink=0.7)
    axes.use_sticky_edges = False
