"""Ranks a sweep's settings at each level of privacy, and chooses one. `findings` puts that into words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fleetveil.metric import Metric
from fleetveil.privacy.labels import REFERENCE_MECHANISM
from fleetveil.privacy.metrics import EPS_RUN
from fleetveil.report.labels import in_plain_words
from fleetveil.report.results import Series, SweepResult
from fleetveil.report.statistics import Difference, difference_interval
from fleetveil.sections.audit import is_refuted

TOLERANCE = 0.05  # The share of the utility without privacy that a recommended setting may lose.


class Level(NamedTuple):
    """A level of privacy: a budget and its unit, or for a mechanism that takes none, the run's proven ε."""

    unit: str
    epsilon: float


class Gap(NamedTuple):
    """How a setting stands against another, or against a baseline."""

    gain: float  # The mean over the seeds. It is positive if the setting is the better one.
    is_clear: bool  # Whether the 95% interval of the seeds' differences leaves out zero.


@dataclass(frozen=True)
class Contest:
    """The series that differ only in their mechanism and its settings, and the metric that ranks them."""

    title: str  # What sets it apart from the sweep's other contests.
    members: list[Series]
    metric: Metric

    @cached_property
    def ranked(self) -> list[Series]:
        """The series that have the metric and whose privacy claim stands, the best first."""
        eligible = [one for one in self.members if math.isfinite(self.value(one)) and not is_refuted(one)]
        # More seeds come first, since the cells that failed may have been a setting's worst.
        return sorted(eligible, key=lambda one: (-len(one.cells), -self.signed(self.value(one))))

    @cached_property
    def reference(self) -> Series | None:
        """The best series without privacy."""
        return next((one for one in self.ranked if one.mechanism == REFERENCE_MECHANISM), None)

    @cached_property
    def levels(self) -> dict[Level, list[Series]]:
        """The private series of each level, the best first. The strictest level comes first."""
        found: dict[Level, list[Series]] = {}
        for one in self.ranked:
            if one.mechanism != REFERENCE_MECHANISM:
                found.setdefault(level_of(one), []).append(one)
        if len({level.unit for level in found}) == 1:
            return dict(sorted(found.items()))
        # Budgets in different units say nothing side by side, but the runs' ε do.
        order = sorted(found, key=lambda level: (run_epsilon(found[level][0]), level.epsilon))
        return {level: found[level] for level in order}

    @cached_property
    def winners(self) -> list[Series]:
        """The best series of each level that has an ε, the strictest first."""
        return [ranked[0] for level, ranked in self.levels.items() if math.isfinite(level.epsilon)]

    @cached_property
    def choice(self) -> Series | None:
        """The first winner that keeps the utility without privacy, or else the best one."""
        affordable = [one for one in self.winners if self.is_affordable(one)]
        if affordable:
            return affordable[0]
        return max(self.winners, key=lambda one: self.signed(self.value(one)), default=None)

    @cached_property
    def baseline(self) -> tuple[str, float] | None:
        """The label and the value of the best way that needs no learning, if the task has one."""
        values = {}
        for baseline in self.members[0].baselines:
            value = baseline.metrics.get(self.metric.name)
            if value is not None:
                values[baseline.label] = value
        return max(values.items(), key=lambda item: self.signed(item[1]), default=None)

    def value(self, series: Series) -> float:
        return series.mean(self.metric.name)

    def signed(self, value: float) -> float:
        """Return a value of the metric, or a change in it, with the sign by which more is better."""
        return value if self.metric.better == "higher" else -value

    def is_affordable(self, series: Series) -> bool:
        """Return whether a series loses no more than the tolerance against no privacy."""
        if self.reference is None:
            return False
        without_privacy = self.value(self.reference)
        return self.signed(without_privacy - self.value(series)) <= TOLERANCE * abs(without_privacy)

    def gap(self, one: Series, other: Series) -> Gap:
        """Compare two series seed by seed."""
        differences = Difference(one, other).values(self.metric.name)
        if not len(differences):
            return Gap(self.signed(self.value(one) - self.value(other)), is_clear=False)
        return self._gap(differences)

    def gap_to_value(self, series: Series, value: float) -> Gap:
        """Compare each seed of a series with one value, such as a baseline's."""
        return self._gap(series.values(self.metric.name) - value)

    def _gap(self, differences: np.ndarray) -> Gap:
        interval = difference_interval(self.metric, differences)
        is_clear = interval is not None and (interval[0] > 0 or interval[1] < 0)
        return Gap(self.signed(float(differences.mean())), is_clear)


def contests(sweep: SweepResult) -> list[Contest]:
    """Return a contest for each setting of the axes that are not the mechanism's."""
    members: dict[str, list[Series]] = {}
    for one in sweep.series:
        members.setdefault(in_plain_words(setting_outside_the_mechanism(one)), []).append(one)
    found = []
    for title, series in members.items():
        metric = _first_utility(series)
        if metric and metric.better:
            found.append(Contest(title, series, metric))
    return found


def setting_outside_the_mechanism(series: Series) -> dict[str, object]:
    return {key: value for key, value in series.named_setting.items() if not key.startswith("mechanism.")}


def level_of(series: Series) -> Level:
    unit = series.first.epsilon_unit
    if unit is None:
        return Level("run", run_epsilon(series))
    return Level(unit, series.config["mechanism"]["epsilon"])


def run_epsilon(series: Series) -> float:
    """Return the worst seed's proven ε for the run."""
    return float(max(series.values(EPS_RUN.name), default=math.inf))


def _first_utility(series: Sequence[Series]) -> Metric | None:
    cell = series[0].first
    return cell.declarations[cell.utility[0]] if cell.utility else None
