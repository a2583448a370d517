"""Integer noise, by Walker's alias method on a table of 63-bit probabilities."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

LARGEST_SCALE = 30_000  # A table has about 20 entries for each unit, and SciPy's Bessel function ends here.
_REACH = 9.5  # In standard deviations. Beyond it a probability rounds to nothing.


@dataclass(frozen=True)
class Sampler:
    """An alias table. Each of its columns is equally likely, and holds a value of its own and an alias."""

    probabilities: np.ndarray  # The law of the values from −reach to reach.
    bits: int  # So many top bits of a random word choose a column.
    thresholds: np.ndarray  # A word at or above its column's threshold takes the alias.
    values: np.ndarray  # Each column's own value and its alias, side by side.

    @classmethod
    def of(cls, weights: np.ndarray) -> "Sampler":
        """Return a sampler for these weights of the values from −reach to reach."""
        probabilities = weights / weights.sum()
        reach = len(weights) // 2
        bits = len(weights).bit_length()
        columns = 2**bits
        masses = [round(probability * 2**63) for probability in probabilities.tolist()]
        masses += [0] * (columns - len(masses))
        masses[reach] += 2**63 - sum(masses)  # The value zero takes up the rounding.
        own_masses, aliases = _fill_columns(masses, column_mass=2 ** (63 - bits))
        starts = np.arange(columns, dtype=np.uint64) << np.uint64(63 - bits)
        values = np.column_stack([np.arange(columns), aliases]).reshape(-1) - reach
        return cls(probabilities, bits, starts + np.array(own_masses, dtype=np.uint64), values)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return so many independent values."""
        words = rng.bit_generator.random_raw(count) >> 1
        columns = (words >> (63 - self.bits)).view(np.int64)
        sides = words >= self.thresholds.take(columns)  # Side 0 is the column's own value, and 1 its alias.
        return np.asarray(self.values.take(2 * columns + sides))


def _fill_columns(masses: list[int], column_mass: int) -> tuple[list[int], list[int]]:
    """Top up each short column from a tall one. Return each column's own mass, and its alias."""
    own = list(masses)
    aliases = list(range(len(own)))
    short = [at for at, mass in enumerate(own) if mass < column_mass]
    tall = [at for at, mass in enumerate(own) if mass > column_mass]
    while short:
        taker = short.pop()
        giver = tall[-1]
        aliases[taker] = giver
        own[giver] -= column_mass - own[taker]
        if own[giver] <= column_mass:
            tall.pop()
        if own[giver] < column_mass:
            short.append(giver)
    return own, aliases


def _support(scale: float, extra: int = 0) -> np.ndarray:
    reach = math.ceil(_REACH * scale) + extra
    return np.arange(-reach, reach + 1)


@lru_cache(maxsize=32)
def discrete_gaussian(scale: float) -> Sampler:
    """Return the sampler of the discrete Gaussian of PSA eq. 10."""
    return Sampler.of(np.exp(-(_support(scale) ** 2) / (2 * scale**2)))


@lru_cache(maxsize=32)
def skellam(scale: float) -> Sampler:
    """Return the sampler of the difference of two Poisson variables of mean scale²/2.

    Its tails are heavier than the Gaussian's at small scales.
    """
    from scipy.special import ive

    support = _support(scale, extra=20)
    return Sampler.of(ive(np.abs(support), scale**2))


def convolution_correction(scale: float, clients: int) -> float:
    """Return τ of PSA eq. 30, which says how far a sum of discrete Gaussians is from being one."""
    j = np.arange(1, clients)
    return float(10 * np.exp(-2 * math.pi**2 * scale**2 * j / (j + 1)).sum())
