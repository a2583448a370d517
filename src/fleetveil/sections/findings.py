"""The sentences with which a report opens: what is best at each level of privacy, and what it still leaks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from fleetveil.attacks.metrics import headline_name
from fleetveil.metric import Metric
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON, epsilon_text
from fleetveil.privacy.labels import REFERENCE_MECHANISM
from fleetveil.privacy.metrics import EPS_RUN
from fleetveil.report import fairness
from fleetveil.report.blocks import Chart, Section, Statement
from fleetveil.report.general import SECTIONS, WARNINGS
from fleetveil.report.labels import in_words
from fleetveil.report.results import Series, SweepResult, links_of
from fleetveil.report.statistics import Difference, half_width
from fleetveil.report.tables import number_text
from fleetveil.sections import frontier
from fleetveil.sections.attacks import strongest_attacker
from fleetveil.sections.audit import is_refuted
from fleetveil.sections.privacy import caveats_in

_MOST_CONTESTS = 4
_MOST_LEVELS = 6
_MOST_RIVALS = 3


class _Level(NamedTuple):
    """A level of privacy: a budget and its unit, or for a mechanism that takes none, the run's proven ε."""

    unit: str
    epsilon: float


@dataclass(frozen=True)
class _Contest:
    """The series that differ only in their mechanism and its settings, and the metric that ranks them."""

    title: str
    members: list[Series]
    metric: Metric

    def ranked(self, members: Sequence[Series]) -> list[Series]:
        """Return those that have the metric, the best first."""
        measured = [one for one in members if math.isfinite(one.mean(self.metric.name))]
        return sorted(measured, key=lambda one: -self.gain(one.mean(self.metric.name)))

    def gain(self, change: float) -> float:
        """Return a change in the metric with the sign by which more is better."""
        return change if self.metric.better == "higher" else -change

    def best_baseline(self) -> tuple[str, float] | None:
        """Return the label and the value of the best way that needs no learning, if the task has one."""
        values = {}
        for baseline in self.members[0].baselines:
            value = baseline.metrics.get(self.metric.name)
            if value is not None:
                values[baseline.label] = value
        return max(values.items(), key=lambda item: self.gain(item[1]), default=None)

    def amount(self, value: float) -> str:
        return f"{number_text(self.metric, value)} {self.metric.unit}".strip()

    def gap(self, value: float) -> str:
        """Return a difference, which for a percentage is in points."""
        return self.amount(value).replace("%", " points")


@SECTIONS.add
def findings(sweep: SweepResult) -> Iterator[Section]:
    contests = _contests(sweep)
    items = list(_cautions(sweep))
    for contest in contests[:_MOST_CONTESTS]:
        prefix = f"With {contest.title}. " if len(contests) > 1 else ""
        items += [prefix + item for item in _findings(contest)]
    if len(contests) > _MOST_CONTESTS:
        items.append(f"The tables have {len(contests) - _MOST_CONTESTS} further settings.")
    if not contests:
        items.append("Nothing is ranked, because the task does not declare which way its metric is better.")
    if caveats_in(sweep):
        items.append(" ".join(caveats_in(sweep)))
    charts = []
    if len(contests) == 1:
        caption = "Means over seeds. No setting beats one on the frontier in both utility and leakage."
        figure = frontier.figure(contests[0].members, contests[0].metric)
        charts.append(Chart("frontier", figure, caption, links_of(sweep.series)))
    yield Section(1, "Findings", [Statement("findings", items), *charts])


def _cautions(sweep: SweepResult) -> Iterator[str]:
    missing = len(sweep.cells) - len(sweep.finished_cells)
    if missing:
        yield f"{missing} of {len(sweep.cells)} cells failed or are unfinished, and are left out."
    diverged = sum(cell.status == "diverged" for cell in sweep.cells)
    if diverged:
        yield f"{diverged} of {len(sweep.cells)} cells diverged, and count as they ended."
    for one in sweep.series:
        if is_refuted(one):
            yield f"An audit refutes the privacy claim of {one.label}, so it is not ranked."
    if sweep.mismatches:
        yield fairness.statement(sweep.mismatches)
    for warning in WARNINGS.fill(sweep):
        yield Markup(warning).striptags()


def _contests(sweep: SweepResult) -> list[_Contest]:
    members: dict[str, list[Series]] = {}
    for one in sweep.series:
        setting = {key: value for key, value in one.setting.items() if not key.startswith("mechanism.")}
        members.setdefault(in_words(setting), []).append(one)
    contests = []
    for title, series in members.items():
        utility = [series[0].first.declarations[name] for name in series[0].first.utility]
        if utility and utility[0].better:
            contests.append(_Contest(title or "the other settings", series, utility[0]))
    return contests


def _findings(contest: _Contest) -> Iterator[str]:
    """Yield a short paragraph on the series without privacy, and one on each level of privacy."""
    references = contest.ranked([one for one in contest.members if one.mechanism == REFERENCE_MECHANISM])
    reference = references[0] if references else None
    if reference:
        value = contest.amount(reference.mean(contest.metric.name))
        yield " ".join([f"Without privacy, {contest.metric.label} is {value}.", *_leak(reference)])
    baseline = contest.best_baseline()
    if baseline:
        label, baseline_value = baseline
        yield f"Without learning, the best baseline is {label}, at {contest.amount(baseline_value)}."

    by_level: dict[_Level, list[Series]] = {}
    for one in contest.ranked(contest.members):
        if one.mechanism != REFERENCE_MECHANISM and not is_refuted(one):
            by_level.setdefault(_level(one), []).append(one)
    for level in sorted(by_level)[:_MOST_LEVELS]:
        yield " ".join(_at_level(contest, level, by_level[level], reference))
    if len(by_level) > _MOST_LEVELS:
        yield f"The tables have {len(by_level) - _MOST_LEVELS} further levels of privacy."


def _level(series: Series) -> _Level:
    unit = series.first.epsilon_unit
    if unit is None:
        return _Level("run", _run_epsilon(series))
    return _Level(unit, series.config["mechanism"]["epsilon"])


def _run_epsilon(series: Series) -> float:
    """Return the worst seed's proven ε for the run."""
    return float(max(series.values(EPS_RUN.name), default=math.inf))


def _at_level(
    contest: _Contest, level: _Level, ranked: Sequence[Series], reference: Series | None
) -> Iterator[str]:
    best, *rivals = ranked
    value = contest.amount(best.mean(contest.metric.name))
    where = (
        "With no proven ε" if math.isinf(level.epsilon) else f"At ε = {level.epsilon:.4g} per {level.unit}"
    )
    verb = "does best, at" if rivals else "gives"
    yield f"{where}, {best.label} {verb} {value}."
    yield from _worth_of_the_bound(best, level)
    if reference:
        yield _comparison(contest, best, reference, "no privacy")
    baseline = contest.best_baseline()
    if baseline:
        _, baseline_value = baseline
        differences = best.values(contest.metric.name) - baseline_value
        yield _verdict(contest, differences, "the best baseline")
    for rival in rivals[:_MOST_RIVALS]:
        yield _comparison(contest, best, rival, rival.label)
    yield from _leak(best)


def _worth_of_the_bound(series: Series, level: _Level) -> Iterator[str]:
    epsilon = _run_epsilon(series)
    if math.isinf(level.epsilon):
        return
    if math.isinf(epsilon):
        yield "No ε is proven for its whole run."
    elif epsilon > MEANINGLESS_EPSILON:
        yield f"Its ε for the whole run is {epsilon_text(epsilon)}, which is vacuous."
    elif level.unit != "run":
        yield f"Its ε for the whole run is {epsilon_text(epsilon)}."


def _comparison(contest: _Contest, one: Series, other: Series, other_name: str) -> str:
    """Return how one series differs from another seed by seed."""
    return _verdict(contest, Difference(one, other).values(contest.metric.name), other_name)


def _verdict(contest: _Contest, differences: np.ndarray, other_name: str) -> str:
    """Return the size of a gap from its value for each seed, or that the seeds cannot tell it from chance."""
    if not len(differences):
        return f"It shares no seed with {other_name}."
    if not differences.any():
        return f"It ties with {other_name}."
    gain = contest.gain(float(differences.mean()))
    gap = f"{contest.gap(abs(gain))} {'better' if gain > 0 else 'worse'} than {other_name}"
    if len(differences) == 1:
        return f"It is {gap}, but one seed cannot tell that from chance."
    spread = half_width(differences)
    if spread >= abs(gain):
        return f"It is {gap}, but {len(differences)} seeds cannot tell that from chance."
    return (
        f"It is {gap} (95% interval: {contest.gap(abs(gain) - spread)} to {contest.gap(abs(gain) + spread)})."
    )


def _leak(series: Series) -> Iterator[str]:
    attacker = strongest_attacker(series)
    if attacker:
        control = "" if math.isnan(attacker.control) else f", and its control {attacker.control:.0%}"
        measure = series.first.declarations[headline_name(series.attack)].label
        yield (
            f"The strongest attacker ({attacker.label}) reaches {attacker.accuracy:.0%} in {measure}, where "
            f"chance gets {attacker.chance:.0%}{control}."
        )
