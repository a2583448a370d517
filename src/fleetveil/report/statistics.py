"""Intervals over seeds, and seed-paired differences between mechanisms."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fleetveil.metric import Metric
from fleetveil.report.results import Series, facets

# With two seeds Student's t is 12.7, and the interval says less than the two values do.
LEAST_SEEDS = 3

Values = Sequence[float] | np.ndarray


def interval(metric: Metric, values: Values) -> tuple[float, float] | None:
    """Return the 95% Student-t interval of a mean over seeds, or None if the seeds are too few.

    It ends where the metric's range does. The true mean lies in that range, so the cut costs no coverage.
    """
    return _interval_within(values, *metric.range)


def difference_interval(metric: Metric, differences: Values) -> tuple[float, float] | None:
    """Return the same for seed-paired differences, which are at most as large as the range is wide."""
    least, most = metric.range
    return _interval_within(differences, least - most, most - least)


def _interval_within(values: Values, least: float, most: float) -> tuple[float, float] | None:
    if len(values) < LEAST_SEEDS or not np.isfinite(values).all():
        return None
    mean = float(np.mean(values))
    low = mean - half_width(values)
    high = mean + half_width(values)
    # A value beyond the range, such as a plug-in's gain of −5%, shows that the range is not this metric's.
    if min(values) < least or max(values) > most:
        return low, high
    return max(low, least), min(high, most)


def half_width(values: Values) -> float:
    """Return half the width of the mean's 95% Student-t interval, or NaN for a single value."""
    count = len(values)
    if count < 2:
        return math.nan
    return float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))


@dataclass(frozen=True)
class Difference:
    """`one` minus `other`, over the seeds that both have."""

    one: Series
    other: Series

    @property
    def shared_seeds(self) -> int:
        seeds = {cell.config["seed"] for cell in self.one.cells}
        return len(seeds & {cell.config["seed"] for cell in self.other.cells})

    def values(self, name: str) -> np.ndarray:
        """Return the difference in a metric for each seed at which both series have it."""
        ones = _by_seed(self.one, name)
        others = _by_seed(self.other, name)
        return np.array([ones[seed] - others[seed] for seed in ones if seed in others])


def _by_seed(series: Series, name: str) -> dict[int, float]:
    seeds = [cell.config["seed"] for cell in series.cells]
    return {seed: own[name] for seed, own in zip(seeds, series.metrics, strict=True) if name in own}


def differences(series: Sequence[Series]) -> Iterator[Difference]:
    """Yield each pair of mechanisms at one setting. With one mechanism, set each setting beside the first."""
    if len({one.mechanism for one in series}) == 1:
        for one in series[1:]:
            yield Difference(one, series[0])
        return
    done = set()  # Two mechanisms to which an axis does not apply meet in all of its facets.
    for facet in facets(series):
        for other, one in itertools.combinations(facet.members, 2):
            if (id(one), id(other)) not in done:
                done.add((id(one), id(other)))
                yield Difference(one, other)
