"""Intervals over seeds, and seed-paired differences between mechanisms."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fleetveil.report.results import Series, facets

COMPARED = (
    "travel_time_s",
    "arrival_rate",
    "accuracy",
    "aggregation_mse",
    "updates_per_round",
    "airtime_s",
    "origin_accuracy",
    "identity_accuracy",
)
_RESAMPLES = 2000


def half_width(values: Sequence[float] | np.ndarray) -> float:
    """Of the mean's 95% Student-t interval. One value gives none."""
    count = len(values)
    return (
        float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
        if count > 1
        else math.nan
    )


def cluster_bootstrap(clusters: Sequence[Sequence[float]]) -> tuple[float, float]:
    """A 95% interval of the mean, resampling seeds and then each seed's vehicles (CPQ Appendix L)."""
    rng, count = np.random.default_rng(0), len(clusters)
    means = np.array(
        [rng.choice(values, (_RESAMPLES, count, len(values))).mean(axis=2) for values in clusters]
    )
    drawn = np.take_along_axis(means, rng.integers(count, size=(1, _RESAMPLES, count)), axis=0)[0]
    low, high = np.quantile(drawn.mean(axis=1), [0.025, 0.975])
    return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    """`one` minus `other`, over the seeds that both have."""

    one: Series
    other: Series

    def values(self, figure: str) -> np.ndarray:
        ones, others = (
            {cell.config["seed"]: cell.metrics[figure] for cell in series.cells if figure in cell.metrics}
            for series in (self.one, self.other)
        )
        return np.array([ones[seed] - others[seed] for seed in ones if seed in others])


def differences(series: Sequence[Series]) -> Iterator[Difference]:
    """Every pair of mechanisms at the same setting. With one mechanism, each setting against the first."""
    if len({one.mechanism for one in series}) == 1:
        yield from (Difference(one, series[0]) for one in series[1:])
        return
    done = set()
    for _, members in facets(series):
        for other, one in itertools.combinations(members, 2):
            if (id(one), id(other)) not in done:
                done.add((id(one), id(other)))
                yield Difference(one, other)
