"""How many digits a modular sum needs beyond one client's, so that it does not wrap (PSA section V).

`failure` is the chance of a carry that is allowed in one coordinate of one stage.
"""

import math
from typing import Literal

import numpy as np

from fleetveil.privacy.secure.digits import Stage

Rule = Literal["worst_case", "concentration", "exact"]


def noise_tail(scale: float, clients: int, failure: float, skellam: bool = False) -> float:
    """u of PSA eq. 19, for one coordinate. Skellam noise is not sub-Gaussian, and takes Bernstein's term."""
    log = math.log(2 / failure)
    return scale * math.sqrt(2 * clients * log) + (2 / 3 * log if skellam else 0)


def margin_for(stage: Stage, extent: float) -> int:
    """The least m at which sums within ±`extent` keep their value modulo ρ^(width + m)."""
    margin = 0
    while stage.base * stage.radix**margin / 2 <= extent:
        margin += 1
    return margin


def worst_case_extent(largest: int, clients: int, tail: float) -> float:
    """Theorem 1(a), which assumes nothing of the data."""
    return clients * largest + tail


def concentration_extent(largest: int, clients: int, tail: float, failure: float) -> float:
    """Theorem 1(b), for independent zero-mean symbols. Their second moment is at most the largest's."""
    log = math.log(4 / failure)
    return min(math.sqrt(2 * clients * log) * largest + 2 / 3 * largest * log, clients * largest) + tail


def exact_tails(base: int, clients: int, noise: np.ndarray | None = None) -> np.ndarray:
    """P(|sum| > k) for each k, for independent uniform digits (Theorem 2's prior) and noise of a given
    law."""
    one = np.full(base, 1 / base) if noise is None else np.convolve(np.full(base, 1 / base), noise)
    total, left = np.ones(1), clients
    while left:
        if left & 1:
            total = _convolve(total, one)
        if left := left >> 1:
            one = _convolve(one, one)
    above = total[len(total) // 2 + 1 :]
    return np.r_[2 * np.cumsum(above[::-1])[::-1], 0.0]


def _convolve(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Directly while that is quick, which keeps far tails exact. The FFT is good to about 1e-15."""
    if len(one) * len(other) <= 10**8:
        law, floor = np.convolve(one, other), 1e-60
    else:
        size = len(one) + len(other) - 1
        padded = 1 << size.bit_length()
        law = np.fft.irfft(np.fft.rfft(one, padded) * np.fft.rfft(other, padded), padded)[:size]
        floor = 1e-15 * law.max()
    cut = int(np.argmax(law > floor))
    return np.maximum(law[cut : len(law) - cut], 0)


def carry_probability(tails: np.ndarray, modulus: int) -> float:
    return float(tails[min(modulus // 2, len(tails) - 1)])


def exact_extent(tails: np.ndarray, failure: float) -> int:
    return int(np.argmax(tails <= failure))
