"""The report's section on every attacker that has an accuracy and a level of chance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetveil.attacks.attack import ATTACKS, Attack, AttackerScores, attackers_in, attackers_of
from fleetveil.attacks.metrics import ATTACK_ACCURACY, CHANCE, advantage, headline_name
from fleetveil.report import tables
from fleetveil.report.blocks import Chart, Entry, Paragraph, Section, Table
from fleetveil.report.general import OVERVIEW_COLUMNS, OVERVIEW_REMARKS, SECTIONS
from fleetveil.report.numbers import typeset
from fleetveil.report.results import CHOSEN_OVER_SEEDS, SUPERSEDED, Series, SweepResult
from fleetveil.report.slot import Slot
from fleetveil.report.statistics import interval

ATTACK_CHARTS = Slot[SweepResult, Chart]()
ATTACK_EXPLANATIONS = Slot[SweepResult, Paragraph]()
SECRETS = Slot[Series, str]()  # What the series' attack sets out to find, as a plural noun.
OTHER_LEAKS = Slot[Series, str]()  # A sentence on each attack whose score is no accuracy.

_INTERVAL = "95% interval"
_HEADS = [
    "",
    tables.LINK,
    "attacker",
    "found",
    _INTERVAL,
    "shuffled control",
    "chance",
    "privacy score",
    "advantage",
]
_MOST_SERIES_WITH_MINOR_ATTACKERS = 6


@SECTIONS.add
def attacks(sweep: SweepResult) -> Iterator[Section]:
    is_crowded = len(sweep.series) > _MOST_SERIES_WITH_MINOR_ATTACKERS
    rows: list[list[Entry | str]] = []
    for series in sweep.series:
        for attack in series.attacks:
            rows += _rows_of_attack(series, attack, is_crowded)
    if rows:
        caption = tables.with_links(
            "Each attacker's accuracy, with its 95% interval over seeds.", sweep.series
        )
        table = Table("attacks", _HEADS, rows, caption, only_in_csv=(tables.LINK, _INTERVAL))
        yield Section(110, "Attack", [*ATTACK_CHARTS.fill(sweep), table, *ATTACK_EXPLANATIONS.fill(sweep)])


def _rows_of_attack(series: Series, attack: str, is_crowded: bool) -> Iterator[list[Entry | str]]:
    kind = ATTACKS.members.get(attack, Attack)
    by_attacker = scores_by_attacker(series, attack)
    strongest = _strongest_of(by_attacker)
    chance = series.mean(CHANCE.name if attack == series.attack else f"{attack}_chance")
    for attacker, seeds in by_attacker.items():
        is_strongest = attacker == strongest
        if is_crowded and attacker in kind.minor_attackers and not is_strongest:
            continue
        label = kind.attacker_labels.get(attacker, attacker)
        name = Entry(
            label if len(series.attacks) == 1 or attacker == attack else f"{attack}: {label}",
            "the strongest" if is_strongest and len(by_attacker) > 1 else "",
            added={"strongest": is_strongest},
            is_prose=True,
        )
        yield [tables.name_entry(series), series.link, name, *_score_entries(seeds, chance)]


@CHOSEN_OVER_SEEDS.add
def one_attacker_for_all_seeds(series: Series) -> Iterator[tuple[str, list[float | None]]]:
    """Yield the strongest attacker's accuracies. The mean of each seed's best would be no one attacker's."""
    strongest = _strongest_of(scores_by_attacker(series))
    if strongest is not None:
        by_cell = [attackers_in(cell.read("attacks")).get(strongest) for cell in series.cells]
        yield ATTACK_ACCURACY.name, [scores["accuracy"] if scores else None for scores in by_cell]


@SUPERSEDED.add
def the_attacks_first_attacker(series: Series) -> Iterator[str]:
    """Yield the attack's own headline, which may be its weakest attacker."""
    if series.has(ATTACK_ACCURACY):
        yield headline_name(series.attack)


@OVERVIEW_COLUMNS.add
def who_is_strongest(sweep: SweepResult) -> Iterator[tuple[str, list[Entry]]]:
    attackers = [strongest_attacker(series) for series in sweep.series]
    if any(attackers):
        yield (
            "strongest attacker",
            [_attacker_entry(one) for one in attackers],
        )


@OVERVIEW_REMARKS.add
def what_strongest_means(sweep: SweepResult) -> Iterator[str]:
    if any(series.has(ATTACK_ACCURACY) for series in sweep.series):
        yield (
            "The strongest attacker is the one with the best mean over the seeds, of those that ran. "
            "The best of several lies somewhat above chance even if none learns anything. "
            "Its control is the same attacker on shuffled labels."
        )


def scores_by_attacker(series: Series, attack: str | None = None) -> dict[str, list[AttackerScores]]:
    """Return each attacker's scores for each seed. By default they are those of the leading attack."""
    attack = attack or series.attack
    found: dict[str, list[AttackerScores]] = {}
    for cell in series.cells:
        for attacker, scores in attackers_of(attack, cell.read("attacks").get(attack, {})).items():
            found.setdefault(attacker, []).append(scores)
    return found


class StrongestAttacker(NamedTuple):
    """A series' most accurate attacker. Its numbers are means over the seeds."""

    label: str
    accuracy: float
    control: float  # It is NaN if the attacker has no shuffled control.
    chance: float
    reads_outside_epsilon: str  # The words for what it reads that no ε covers, if it reads any such thing.


def strongest_attacker(series: Series) -> StrongestAttacker | None:
    """Return the attacker with the highest mean accuracy, or None if the series has none."""
    return _strongest_attacker_among(series, scores_by_attacker(series))


def score_in_words(series: Series, attacker: StrongestAttacker) -> str:
    """Return text such as `finds 40% of the origins`."""
    secrets = SECRETS.fill(series)
    if not secrets:
        return f"scores {attacker.accuracy:.0%}"
    return f"finds {attacker.accuracy:.0%} of the {secrets[0]}"


def strongest_attacker_of_updates(series: Series) -> StrongestAttacker | None:
    """Return the same among the attackers that read only what the mechanism protects."""
    outside = _attack(series).reads_outside_epsilon
    covered = {name: seeds for name, seeds in scores_by_attacker(series).items() if name not in outside}
    return _strongest_attacker_among(series, covered)


def _strongest_attacker_among(
    series: Series, by_attacker: Mapping[str, Sequence[AttackerScores]]
) -> StrongestAttacker | None:
    name = _strongest_of(by_attacker)
    if name is None:
        return None
    label = _attack(series).attacker_labels.get(name, name)
    seeds = by_attacker[name]
    outside = _attack(series).reads_outside_epsilon.get(name, "")
    return StrongestAttacker(label, _accuracy(seeds), _control(seeds), series.mean(CHANCE.name), outside)


def _strongest_of(by_attacker: Mapping[str, Sequence[AttackerScores]]) -> str | None:
    return max(by_attacker, key=lambda name: _accuracy(by_attacker[name]), default=None)


def _attack(series: Series) -> type[Attack]:
    return ATTACKS.members.get(series.attack, Attack)  # A plug-in need not be loaded.


def _accuracy(seeds: Sequence[AttackerScores]) -> float:
    return float(np.mean([scores["accuracy"] for scores in seeds]))


def _control(seeds: Sequence[AttackerScores]) -> float:
    return float(np.mean([scores.get("shuffled_accuracy", math.nan) for scores in seeds]))


def _attacker_entry(attacker: StrongestAttacker | None) -> Entry:
    if attacker is None:
        return Entry(tables.NOTHING, is_prose=True)
    has_control = not math.isnan(attacker.control)
    detail = f"chance\u00a0{attacker.chance:.1%}"
    if has_control:
        detail += f", control\u00a0{attacker.control:.1%}"
    added = {"chance": attacker.chance, "control": attacker.control if has_control else None}
    return Entry(attacker.label, detail, added=added, is_prose=True)


def _score_entries(seeds: Sequence[AttackerScores], chance: float) -> list[Entry | str]:
    accuracies = np.array([scores["accuracy"] for scores in seeds])
    accuracy = _accuracy(seeds)
    control = _control(seeds)
    ends = interval(ATTACK_ACCURACY, accuracies)
    return [
        # The CSV file has this interval in a column of its own.
        replace(tables.over_seeds(ATTACK_ACCURACY, accuracies), in_csv=f"{accuracy:.1%}"),
        tables.NOTHING if ends is None else f"{ends[0]:.0%} to {ends[1]:.0%}",
        tables.NOTHING if math.isnan(control) else f"{control:.1%}",
        f"{chance:.1%}",
        f"{1 - accuracy:.3f}",
        typeset(advantage(accuracy, chance), "{:.3f}"),
    ]
