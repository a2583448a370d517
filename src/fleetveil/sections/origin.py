"""What the report says about the origin attack, and its figure."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from fleetveil.attacks.metrics import CHANCE
from fleetveil.attacks.origin import Origin
from fleetveil.attacks.origin.metrics import ORIGINS_FOUND, WITH_KNOWN_ORIGINS, WITH_SHADOW_RUNS
from fleetveil.report import drawing
from fleetveil.report.blocks import Chart, Paragraph
from fleetveil.report.results import Series, SweepResult, facets, links_of
from fleetveil.sections.attacks import ATTACK_CHARTS, ATTACK_EXPLANATIONS, scores_by_attacker


@ATTACK_EXPLANATIONS.add
def explanation(sweep: SweepResult) -> Iterator[Paragraph]:
    if _attacked(sweep.series):
        yield Paragraph(
            "The RSU knows where one vehicle of each origin starts, or has simulated runs of its own. "
            "<i>Matching</i> is our attacker. "
            "<i>Contacts only</i> reads no payload, just when each vehicle was reached and how well, "
            "which no ε covers. "
            "The control repeats an attack with the origins shuffled. "
            "An attack that fails proves no privacy."
        )
    if any("known_group" in scores_by_attacker(one) for one in _attacked(sweep.series)):
        yield Paragraph(
            "<i>Group number only</i> reads no payload and no contact, just the group in each header, "
            "which tells the origin when groups are formed by zone."
        )


@ATTACK_EXPLANATIONS.add
def explanation_for_a_city(sweep: SweepResult) -> Iterator[Paragraph]:
    if any(one.attack == Origin.name and "city" in one.first.folders for one in sweep.series):
        yield Paragraph(
            "In a city the attackers name a vehicle's home zone. Each is told the zones and the true reports "
            "of half the fleet, and is scored on the other half. Chance is the share of the fullest zone. "
            "<i>Contacts only</i> reads no payload, just when and at which RSU a vehicle was reached, "
            "which no ε covers. "
            "Where only noisy sums are released, the attacker also knows every other vehicle's report and "
            "takes those from the sum, which is the worst case that the ε is proven for. "
            "The control repeats an attack with the zones shuffled. An attack that fails proves no privacy."
        )


@ATTACK_CHARTS.add
def progress(sweep: SweepResult) -> Iterator[Chart]:
    caption = "Vehicles whose origin the RSU inferred. Means over seeds."
    yield Chart("attack_progress", _progress_figure(sweep.series), caption, links_of(sweep.series))


def _attacked(series: Sequence[Series]) -> list[Series]:
    return [one for one in series if one.attack == Origin.name and "city" not in one.first.folders]


def _progress_figure(series: Sequence[Series]) -> Figure | None:
    """Draw each attacker's accuracy against the rounds observed, in a row for each kind of side knowledge."""
    rows = []
    for facet in facets(_attacked(series))[: drawing.MOST_PANELS]:
        scored = {attacker for one in facet.members for attacker in scores_by_attacker(one)}
        for labels in (WITH_KNOWN_ORIGINS, WITH_SHADOW_RUNS):
            own_labels = {attacker: label for attacker, label in labels.items() if attacker in scored}
            if own_labels:
                rows.append((facet, own_labels))
    if not rows:
        return None
    colours = drawing.colours(series)
    columns = max(len(labels) for _, labels in rows)  # Groups by zone have one more attacker.
    figure, grid = drawing.panels(len(rows), columns, 2.9 if len(rows) == 1 else 2.6, sharey=True)
    for (facet, labels), row in zip(rows, grid, strict=True):
        for axes in row[len(labels) :]:
            axes.set_visible(False)
        for (attacker, label), axes in zip(labels.items(), row, strict=False):
            axes.set(title=f"{label}\n{facet.title}".strip(), xlabel="rounds observed", xscale="log")
            _draw_attacker(axes, attacker, facet.members, colours)
        row[0].set_ylim(0, drawing.FULL_SCALE)
        drawing.label_y_axis(row[0], ORIGINS_FOUND)
    drawing.legend_below(figure)
    return figure


def _draw_attacker(axes: Axes, attacker: str, members: Sequence[Series], colours: Mapping[str, str]) -> None:
    for one in members:
        seeds = scores_by_attacker(one).get(attacker)
        if seeds:
            by_seed = pd.DataFrame([scores["accuracy_by_rounds"] for scores in seeds])
            curve = by_seed.mean().rename(int)  # JSON stores the numbers of rounds as text.
            axes.plot(curve, "o-", markersize=3.5, color=colours[one.mechanism], label=one.mechanism)
            axes.set_xticks(curve.index, curve.index)
    drawing.chance_line(axes, members[0].mean(CHANCE.name))
    axes.xaxis.set_minor_locator(NullLocator())
