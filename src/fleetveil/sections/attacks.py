"""The report's section on every attacker that has an accuracy and a level of chance."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetveil.attacks.attack import ATTACKS, Attack, AttackerScores
from fleetveil.attacks.metrics import CHANCE, advantage
from fleetveil.report.blocks import Chart, Paragraph, Section, Table
from fleetveil.report.general import SECTIONS
from fleetveil.report.results import Series, SweepResult
from fleetveil.report.slot import Slot
from fleetveil.report.statistics import cluster_bootstrap
from fleetveil.report.tables import NOTHING

ATTACK_CHARTS = Slot[SweepResult, Chart]()
ATTACK_EXPLANATIONS = Slot[SweepResult, Paragraph]()

_HEADS = [
    "",
    "link",
    "attacker",
    "found",
    "95% interval",
    "shuffled control",
    "chance",
    "privacy score",
    "advantage",
]
_MOST_SERIES_WITH_MINOR_ATTACKERS = 6


@SECTIONS.add
def attacks(sweep: SweepResult) -> Iterator[Section]:
    is_crowded = len(sweep.series) > _MOST_SERIES_WITH_MINOR_ATTACKERS
    rows = []
    for series in sweep.series:
        attack = ATTACKS.members.get(series.attack, Attack)  # A plug-in need not be loaded.
        for attacker, seeds in scores_by_attacker(series).items():
            if is_crowded and attacker in attack.minor_attackers:
                continue
            label = attack.attacker_labels.get(attacker, attacker)
            rows.append([series.label, series.link, label, *_score_texts(seeds, series.mean(CHANCE.name))])
    if rows:
        table = Table("attacks", _HEADS, rows)
        yield Section(110, "Attack", [*ATTACK_CHARTS.fill(sweep), table, *ATTACK_EXPLANATIONS.fill(sweep)])


def scores_by_attacker(series: Series) -> dict[str, list[AttackerScores]]:
    """Return each attacker's scores for each seed. An attack that names no attackers is its own."""
    found: dict[str, list[AttackerScores]] = {}
    for cell in series.cells:
        for attack, scores in cell.read("attacks").items():
            for attacker, own_scores in scores.get("attackers", {attack: scores}).items():
                if "accuracy" in own_scores and "chance" in scores:
                    found.setdefault(attacker, []).append(own_scores)
    return found


class StrongestAttacker(NamedTuple):
    """A series' most accurate attacker. Its numbers are means over the seeds."""

    label: str
    accuracy: float
    control: float  # It is NaN if the attacker has no shuffled control.
    chance: float


def strongest_attacker(series: Series) -> StrongestAttacker | None:
    """Return the attacker with the highest mean accuracy, or None if the series has none."""
    by_attacker = scores_by_attacker(series)
    if not by_attacker:
        return None
    name = max(by_attacker, key=lambda name: _accuracy(by_attacker[name]))
    label = ATTACKS.members.get(series.attack, Attack).attacker_labels.get(name, name)
    seeds = by_attacker[name]
    return StrongestAttacker(label, _accuracy(seeds), _control(seeds), series.mean(CHANCE.name))


def _accuracy(seeds: Sequence[AttackerScores]) -> float:
    return float(np.mean([scores["accuracy"] for scores in seeds]))


def _control(seeds: Sequence[AttackerScores]) -> float:
    return float(np.mean([scores.get("shuffled_accuracy", math.nan) for scores in seeds]))


def _score_texts(seeds: Sequence[AttackerScores], chance: float) -> list[str]:
    accuracy = _accuracy(seeds)
    control = _control(seeds)
    return [
        f"{accuracy:.1%}",
        _interval_text(seeds),
        NOTHING if math.isnan(control) else f"{control:.1%}",
        f"{chance:.1%}",
        f"{1 - accuracy:.3f}",
        f"{advantage(accuracy, chance):z.3f}".replace("-", "−"),
    ]


def _interval_text(seeds: Sequence[AttackerScores]) -> str:
    clusters = [scores["accuracy_by_vehicle"] for scores in seeds if "accuracy_by_vehicle" in scores]
    if not clusters:
        return NOTHING
    low, high = cluster_bootstrap(clusters)
    return f"{low:.0%} to {high:.0%}"
