"""Integer noise, by Walker's alias method on a table of 63-bit probabilities."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

LARGEST_SCALE = 30_000  # A table has about 20 entries for each unit, and SciPy's Bessel function ends here.
_REACH = 9.5  # In standard deviations. Beyond it a probability rounds to nothing.


@dataclass(frozen=True)
class Sampler:
    probabilities: np.ndarray  # Of −reach to reach.
    bits: int  # The top bits of a random word choose a column, and the others a side.
    thresholds: np.ndarray
    values: np.ndarray  # A column's own value and its alias, side by side.

    @classmethod
    def of(cls, weights: np.ndarray) -> "Sampler":
        probabilities, bits = weights / weights.sum(), len(weights).bit_length()
        column, reach = 2 ** (63 - bits), len(weights) // 2
        masses = [round(p * 2**63) for p in probabilities.tolist()] + [0] * (2**bits - len(weights))
        masses[reach] += 2**63 - sum(masses)
        aliases = list(range(len(masses)))
        short = [at for at in aliases if masses[at] < column]
        tall = [at for at in aliases if masses[at] > column]
        while short:
            low, high = short.pop(), tall[-1]
            aliases[low] = high
            masses[high] -= column - masses[low]
            if masses[high] <= column:
                tall.pop()
                short += [high] * (masses[high] < column)
        starts = np.arange(len(masses), dtype=np.uint64) << np.uint64(63 - bits)
        values = np.column_stack([np.arange(len(masses)), aliases]).reshape(-1) - reach
        return cls(probabilities, bits, starts + np.array(masses, dtype=np.uint64), values)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        words = rng.bit_generator.random_raw(count) >> 1
        columns = (words >> (63 - self.bits)).view(np.int64)
        return np.asarray(self.values.take(2 * columns + (words >= self.thresholds.take(columns))))


def _support(scale: float, extra: int = 0) -> np.ndarray:
    reach = math.ceil(_REACH * scale) + extra
    return np.arange(-reach, reach + 1)


@lru_cache(maxsize=32)
def discrete_gaussian(scale: float) -> Sampler:
    """PSA eq. 10."""
    return Sampler.of(np.exp(-(_support(scale) ** 2) / (2 * scale**2)))


@lru_cache(maxsize=32)
def skellam(scale: float) -> Sampler:
    """The difference of two Poisson variables of mean scale²/2. Its tails are heavier at small scales."""
    from scipy.special import ive

    support = _support(scale, extra=20)
    return Sampler.of(ive(np.abs(support), scale**2))


def convolution_correction(scale: float, clients: int) -> float:
    """τ of PSA eq. 30: how far a sum of discrete Gaussians is from being one."""
    j = np.arange(1, clients)
    return float(10 * np.exp(-2 * math.pi**2 * scale**2 * j / (j + 1)).sum())
