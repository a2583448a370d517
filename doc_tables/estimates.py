"""A quantity that was measured once for each seed, and how the manual writes it."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from fleetveil.metric import Metric
from fleetveil.report.statistics import LEAST_SEEDS, interval

_UNBOUNDED = Metric("value", "a value that may have any size")


def number(value: float, pattern: str) -> str:
    """Return the value in a pattern of `format`, with a true minus sign and no negative zero."""
    text = format(value, pattern)
    if text == format(-0.0, pattern):
        text = format(0.0, pattern)
    return text.replace("-", "−")


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. In an f-string, `{estimate:.1f}` gives "138.2 (131.0 to 145.4)"."""

    by_seed: Mapping[int, float]
    metric: Metric = _UNBOUNDED
    """The declaration that says which values are possible."""
    factor: float = 1
    """What each value is multiplied by when it is read."""

    @property
    def values(self) -> list[float]:
        """The value at each seed, in the order of the seeds."""
        return [self.by_seed[seed] * self.factor for seed in sorted(self.by_seed)]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def interval(self) -> tuple[float, float]:
        """The mean's 95% Student-t interval, as the report gives it."""
        ends = interval(self.metric, list(self.by_seed.values()))
        if ends is None:
            raise ValueError(f"The values {self.values} are too few for an interval, or are not finite.")
        low, high = sorted(end * self.factor for end in ends)
        return low, high

    def within(self, least: float, most: float) -> Self:
        """Return the estimate with a range that its metric cannot know, such as the size of the fleet."""
        return replace(self, metric=replace(self.metric, at_least=least, at_most=most))

    def times(self, factor: float) -> Self:
        """Return the estimate in another unit, such as `times(100)` for percentage points."""
        return replace(self, factor=self.factor * factor)

    def each_seed(self, pattern: str) -> str:
        """Return the seeds' own values, as in "131.0, 145.4"."""
        return ", ".join(number(value, pattern) for value in self.values)

    def __format__(self, pattern: str) -> str:
        mean = number(self.mean, pattern)
        if len(self.values) == 1:
            return f"{mean} (one seed)"
        if len(self.values) < LEAST_SEEDS:
            return f"{mean} (seeds: {self.each_seed(pattern)})"
        if len(set(self.values)) == 1:
            return mean
        low, high = (number(end, pattern).removesuffix("%") for end in self.interval)
        return f"{mean} ({low} to {high})"
