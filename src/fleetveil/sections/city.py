"""What the report says about a city: its baselines, and trip time against the run's ε."""

import math
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from fleetveil.files import read_json
from fleetveil.report import drawing
from fleetveil.report.blocks import Chart, Paragraph, Section
from fleetveil.report.general import OVERVIEW_REMARKS, SECTIONS, TEST_DATA, UTILITY_TITLE
from fleetveil.report.results import BASELINES, Baseline, Series, SweepResult, facets, links_of
from fleetveil.tasks.navigation.metrics import ALL_TRAFFIC_TIME
from fleetveil.tasks.routing.metrics import TRAVEL_TIME, with_time_on_road
from fleetveil.traffic.city.baselines import LABELS, REROUTING
from fleetveil.traffic.city.city import TEST_DAYS

_ROLE = "city_baselines"
_FAR_SLOWER = 1.2  # As a multiple of the slowest cell's time.
_LINESTYLES = {"free_flow": "-.", "map_only": "--", "own_routes": (0, (5, 1, 1, 1, 1, 1)), "rerouting": ":"}


def navigating(sweep: SweepResult) -> list[Series]:
    """Return the series whose fleet routes itself through a city."""
    return [one for one in sweep.series if _ROLE in one.first.folders]


@BASELINES.add
def drivers_that_do_not_learn(series: Series) -> Iterator[Baseline]:
    if _ROLE in series.first.folders:
        stored = read_json(series.first.folders[_ROLE] / "baselines.json")
        for name, label in LABELS.items():
            yield Baseline(label, _LINESTYLES[name], with_time_on_road(stored["metrics"][name]))


@TEST_DATA.add
def fixed_days(sweep: SweepResult) -> Iterator[str]:
    if navigating(sweep):
        yield f"{TEST_DAYS} days of the city on which nobody trains, the same for every seed and baseline"


@UTILITY_TITLE.add
def traffic(sweep: SweepResult) -> Iterator[str]:
    if navigating(sweep):
        yield "Traffic"


@OVERVIEW_REMARKS.add
def what_the_baselines_are(sweep: SweepResult) -> Iterator[str]:
    folders = dict.fromkeys(one.first.folders[_ROLE] for one in navigating(sweep))
    if not folders:
        return
    best = dict.fromkeys(read_json(folder / "baselines.json")["best_rerouting"] for folder in folders)
    yield (
        "<i>Map only</i> is the baseline to beat: the time at the speed limit, with 15 s for each signal and "
        "1 s for each link. <i>Free flow</i> leaves those seconds out. <i>SUMO's rerouting</i> sees the live "
        f"speed on every link, and is shown at the best of {len(REROUTING)} settings "
        f"({', '.join(f'<code>{name}</code>' for name in best)})."
    )


@SECTIONS.add
def unfinished_trips(sweep: SweepResult) -> Iterator[Section]:
    warnings = []
    for one in {one.first.folders[_ROLE]: one for one in navigating(sweep)}.values():
        stored = read_json(one.first.folders[_ROLE] / "baselines.json")
        arrival_rate = stored["metrics"]["map_only"]["arrival_rate"]
        if arrival_rate < 1:
            text = (
                f"In the city of {escape(one.first.name)}, only {min(arrival_rate, 0.999):.1%} of the fleet "
                "arrives on the map's routes within an hour of the last departure. The other trips count "
                "until the simulation stops, so travel times measure the jam too. Try a lower "
                "scenario.fleet_share or a shorter window."
            )
            warnings.append(Paragraph(text, "warning"))
    if warnings:
        yield Section(0, "Not every trip ends", warnings)


@SECTIONS.add
def trip_time_against_epsilon(sweep: SweepResult) -> Iterator[Section]:
    series = navigating(sweep)
    if not series:
        return
    caption = (
        "Mean trip on the test days, against the ε of all that a vehicle sends in the run. Dots are means "
        "and dashes are seeds. Each mechanism's ε holds against the observer that Privacy names."
    )
    chart = Chart("city_trade_off", _figure(series), caption, links_of(series))
    yield Section(5, "Trip time against privacy", [chart])


def _figure(series: Sequence[Series]) -> Figure:
    shown = facets(series, across="mechanism.epsilon")[: drawing.MOST_PANELS]
    colours = drawing.colours(series)
    figure, grid = drawing.panels(len(shown), 2, 3.8, sharey="row")
    for facet, row in zip(shown, grid, strict=True):
        titles = {TRAVEL_TIME.name: "The fleet", ALL_TRAFFIC_TIME.name: "Everyone on the road"}
        for (metric, title), axes in zip(titles.items(), row, strict=True):
            for mechanism in dict.fromkeys(one.mechanism for one in facet.members):
                members = [one for one in facet.members if one.mechanism == mechanism]
                _draw_mechanism(axes, members, metric, colours[mechanism])
            _draw_baselines(axes, facet.members, metric)
            _label_epsilon_axis(axes, facet.members)
            axes.set_title(f"{title}\n{facet.title}".strip())
        drawing.label_y_axis(row[0], TRAVEL_TIME)
    drawing.legend_below(figure)
    return figure


def _draw_mechanism(axes: Axes, members: Sequence[Series], metric: str, colour: str) -> None:
    """Draw a curve through a mechanism's settings. A setting with no finite ε is a level line."""
    name = members[0].mechanism
    private = sorted((one for one in members if math.isfinite(_epsilon(one))), key=_epsilon)
    for one in members:
        if one not in private:
            axes.axhline(one.mean(metric), color=colour, linewidth=1.4, label=f"{name} (no privacy)")
    if private:
        means = [one.mean(metric) for one in private]
        axes.plot([_epsilon(one) for one in private], means, "o-", color=colour, markersize=5, label=name)
    for one in private:
        seeds = one.values(metric)
        axes.plot(np.full(len(seeds), _epsilon(one)), seeds, "_", color=colour, markersize=11, alpha=0.6)


def _draw_baselines(axes: Axes, members: Sequence[Series], metric: str) -> None:
    """Draw a line for each baseline. One that is far slower than every cell would flatten the rest."""
    slowest_s = max(one.values(metric).max() for one in members)
    off_the_scale = []
    for baseline in members[0].baselines:
        time_s = baseline.metrics[metric]
        assert time_s is not None
        if time_s > _FAR_SLOWER * slowest_s and baseline.label != LABELS["map_only"]:
            off_the_scale.append(f"{baseline.label}, {time_s:,.0f} s")
        else:
            style = baseline.linestyle
            axes.axhline(time_s, color=drawing.GREY, linestyle=style, linewidth=1.2, label=baseline.label)
    if off_the_scale:
        text = f"Off the scale: {'; '.join(off_the_scale)}"
        axes.annotate(text, (0.5, 0.98), xycoords="axes fraction", ha="center", va="top", color=drawing.GREY)
        axes.margins(y=0.12)


def _epsilon(series: Series) -> float:
    return float(max(series.values("eps_run"), default=math.inf))


def _label_epsilon_axis(axes: Axes, members: Sequence[Series]) -> None:
    epsilons = sorted({float(f"{_epsilon(one):.2g}") for one in members if 0 < _epsilon(one) < math.inf})
    axes.set(xscale="log", xlabel="ε of the whole run (lower is more private)")
    axes.set_xticks(epsilons, [f"{epsilon:g}" for epsilon in epsilons])
    axes.xaxis.set_minor_locator(NullLocator())
