"""The sentences with which a report opens: what to use, what that costs, and what it still leaks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from fleetveil.attacks.metrics import headline_name
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON, epsilon_text
from fleetveil.report import fairness
from fleetveil.report.blocks import Chart, Section, Statement
from fleetveil.report.general import SECTIONS, WARNINGS
from fleetveil.report.results import Series, SweepResult, links_of
from fleetveil.report.statistics import LEAST_SEEDS
from fleetveil.report.tables import number_text
from fleetveil.sections import frontier, ranking
from fleetveil.sections.attacks import strongest_attacker, strongest_attacker_of_updates
from fleetveil.sections.audit import is_refuted
from fleetveil.sections.privacy import caveats_in
from fleetveil.sections.ranking import TOLERANCE, Contest, Gap, Level
from fleetveil.tasks.routing.metrics import ARRIVAL_RATE

_MOST_CONTESTS = 4
_MOST_LEVELS = 6
_MOST_RIVALS = 3


class _Rival(NamedTuple):
    """Something that a level's best setting is compared with."""

    name: str
    value: float
    gap: Gap


@SECTIONS.add
def findings(sweep: SweepResult) -> Iterator[Section]:
    contests = ranking.contests(sweep)
    answers = []
    items = list(_cautions(sweep))
    for contest in contests[:_MOST_CONTESTS]:
        prefix = f"With {contest.title or 'the other settings'}: " if len(contests) > 1 else ""
        answers += [prefix + paragraph for paragraph in _answer(contest)]
        items += [prefix + item for item in _details(contest)]
    if len(contests) > _MOST_CONTESTS:
        items.append(f"The tables have {len(contests) - _MOST_CONTESTS} further settings.")
    if not contests:
        answers.append("Nothing is ranked, because the task does not declare which way its metric is better.")
    if caveats_in(sweep):
        items.append(" ".join(caveats_in(sweep)))
    caption = "Means over seeds. No setting beats one on the frontier in both utility and leakage."
    chart = Chart("frontier", frontier.figure(contests[:_MOST_CONTESTS]), caption, links_of(sweep.series))
    statement = Statement("findings", [*answers, *items], emphasised=len(answers))
    yield Section(1, "Findings", [statement, chart], anchor="findings")


def _cautions(sweep: SweepResult) -> Iterator[str]:
    missing = len(sweep.cells) - len(sweep.finished_cells)
    if missing:
        yield (
            f"{missing} of {len(sweep.cells)} cells failed or are unfinished, and are left out. "
            "A setting that lost seeds ranks after those that lost fewer."
        )
    diverged = sum(cell.status == "diverged" for cell in sweep.cells)
    if diverged:
        yield f"{diverged} of {len(sweep.cells)} cells diverged, and count as they ended."
    for one in sweep.series:
        if is_refuted(one):
            yield f"An audit refutes the privacy claim of {one.title}, so it is not ranked."
    if sweep.mismatches:
        yield fairness.statement(sweep.mismatches)
    for warning in WARNINGS.fill(sweep):
        yield Markup(warning).striptags()


def _answer(contest: Contest) -> Iterator[str]:
    """Yield a paragraph on which mechanism to use at what ε, and one on what that still leaks."""
    choice = contest.choice
    if choice is None:
        yield "No setting here has an ε that stands, so none is recommended."
        return
    yield " ".join([*_recommendation(contest, choice), *_worth_of_the_bound(choice)])
    yield " ".join(_leak_in_full(choice, contest.reference))


def _recommendation(contest: Contest, choice: Series) -> Iterator[str]:
    setting = f"{_name(choice)} at {_budget(ranking.level_of(choice))}"
    label = contest.metric.label
    result = _result(contest, choice)
    if contest.reference is None:
        yield f"The best {label} is that of {setting}: {result}."
        yield "To see what privacy costs, add mechanism=none."
    elif contest.is_affordable(choice):
        yield f"Use {setting}."
        yield (
            f"It is the strictest budget tried whose {label} is at most {TOLERANCE:.0%} worse than without "
            f"privacy: {result}, against {_result(contest, contest.reference)}."
        )
    else:
        yield f"Every budget tried makes {label} more than {TOLERANCE:.0%} worse than without privacy."
        yield f"The nearest is {setting}: {result}, against {_result(contest, contest.reference)}."
    if contest.baseline:
        baseline, value = contest.baseline
        if contest.gap_to_value(choice, value).gain <= 0:
            yield f"But it does not beat the baseline {baseline} ({_amount(contest, value)})."


def _details(contest: Contest) -> Iterator[str]:
    """Yield a short paragraph on no privacy and no learning, and one on each level of privacy."""
    yardsticks = []
    if contest.reference:
        result = _result(contest, contest.reference)
        yardsticks.append(f"Without privacy, {contest.metric.label} is {result}.")
        yardsticks += _leak(contest, contest.reference)
    if contest.baseline:
        baseline, value = contest.baseline
        yardsticks.append(f"The best baseline without learning is {baseline}: {_amount(contest, value)}.")
    if yardsticks:
        yield " ".join(yardsticks)
    for level, ranked in list(contest.levels.items())[:_MOST_LEVELS]:
        yield " ".join(_at_level(contest, level, ranked))
    if len(contest.levels) > _MOST_LEVELS:
        yield f"The tables have {len(contest.levels) - _MOST_LEVELS} further levels of privacy."


def _at_level(contest: Contest, level: Level, ranked: Sequence[Series]) -> Iterator[str]:
    best, *others = ranked
    where = "With no proven ε" if math.isinf(level.epsilon) else f"At {_budget(level)}"
    verb = "does best:" if others else "gives"
    yield f"{where}, {_name(best)} {verb} {_result(contest, best)}."

    rivals = [_Rival(_name(one), contest.value(one), contest.gap(best, one)) for one in others[:_MOST_RIVALS]]
    if contest.reference:
        reference = contest.reference
        rivals.append(_Rival("no privacy", contest.value(reference), contest.gap(best, reference)))
    if contest.baseline:
        _, value = contest.baseline
        rivals.append(_Rival("the baseline", value, contest.gap_to_value(best, value)))
    yield from _comparisons(contest, best, rivals)
    if math.isfinite(level.epsilon):
        yield from _worth_of_the_bound(best)
    yield from _leak(contest, best)


def _comparisons(contest: Contest, best: Series, rivals: Sequence[_Rival]) -> Iterator[str]:
    """Yield a sentence on the gaps that the seeds show, one on ties, and one on what they leave open."""
    gaps = []
    ties = []
    undecided = []
    for rival in rivals:
        if rival.gap.is_clear:
            size = _amount(contest, abs(rival.gap.gain)).replace("%", " points")
            gaps.append(f"{size} {'better' if rival.gap.gain > 0 else 'worse'} than {rival.name}")
        elif rival.value == contest.value(best):
            ties.append(rival.name)
        else:
            undecided.append(f"{rival.name} at {_amount(contest, rival.value)}")
    if gaps:
        yield f"That is {_listed(gaps, 'and')}."
    if ties:
        yield f"It ties with {_listed(ties, 'and')}."
    if undecided and len(best.cells) < LEAST_SEEDS:
        yield f"Fewer than {LEAST_SEEDS} seeds cannot tell it from {_listed(undecided, 'or')}."
    elif undecided:
        yield f"The seeds cannot tell it from {_listed(undecided, 'or')}."


def _worth_of_the_bound(series: Series) -> Iterator[str]:
    epsilon = ranking.run_epsilon(series)
    if math.isinf(epsilon):
        yield "No ε is proven for its whole run."
    elif epsilon > MEANINGLESS_EPSILON:
        yield f"Its ε for the whole run, {epsilon_text(epsilon)}, is vacuous."
    elif ranking.level_of(series).unit != "run":
        yield f"Its ε for the whole run is {epsilon_text(epsilon)}."


def _leak(contest: Contest, series: Series) -> Iterator[str]:
    """Yield the strongest attacker's accuracy, with its name unless the answer above has that."""
    in_the_answer = strongest_attacker(contest.choice) if contest.choice else None
    already_named = in_the_answer.label if in_the_answer else None
    attacker = strongest_attacker(series)
    of_updates = strongest_attacker_of_updates(series)
    if attacker:
        sentence = f"The strongest attacker gets {attacker.accuracy:.0%}"
        if attacker.label != already_named:
            sentence += f" ({attacker.label})"
        if attacker.reads_outside_epsilon and of_updates:
            sentence += f", and the updates alone give {of_updates.accuracy:.0%}"
        yield f"{sentence}."


def _leak_in_full(series: Series, reference: Series | None) -> Iterator[str]:
    attacker = strongest_attacker(series)
    if attacker is None:
        yield "No attacker was scored against it, so what it leaks is not measured."
        return
    measure = series.first.declarations[headline_name(series.attack)].label
    control = "" if math.isnan(attacker.control) else f" and {attacker.control:.0%} by its shuffled control"
    yield (
        f"What it still leaks: {attacker.accuracy:.0%} of {measure} by the strongest attacker "
        f"({attacker.label}), against {attacker.chance:.0%} by chance{control}."
    )
    of_updates = strongest_attacker_of_updates(series)
    if attacker.reads_outside_epsilon:
        yield f"That attacker reads {attacker.reads_outside_epsilon}, which no ε covers."
    if attacker.reads_outside_epsilon and of_updates:
        unprotected = strongest_attacker_of_updates(reference) if reference else None
        beside = f", against {unprotected.accuracy:.0%} without privacy" if unprotected else ""
        yield f"The updates alone give {of_updates.accuracy:.0%}{beside}."


def _name(series: Series) -> str:
    """Return a series' title without what its level and its contest already say."""
    return series.title_without(
        "mechanism.epsilon", "mechanism.unit", *ranking.setting_outside_the_mechanism(series)
    )


def _budget(level: Level) -> str:
    return f"ε = {epsilon_text(level.epsilon)} per {level.unit}"


def _result(contest: Contest, series: Series) -> str:
    """Return a series' utility. A trip time says little without the share that arrived, unless all did."""
    amount = _amount(contest, contest.value(series))
    arrived = series.mean(ARRIVAL_RATE.name)
    if arrived < 1:
        return f"{amount} with {number_text(ARRIVAL_RATE, arrived)} arriving"
    return amount


def _amount(contest: Contest, value: float) -> str:
    return f"{number_text(contest.metric, value)} {contest.metric.unit}".strip()


def _listed(phrases: Sequence[str], conjunction: str) -> str:
    *first, last = phrases
    return f"{', '.join(first)} {conjunction} {last}" if first else last
