"""How many digits a modular sum needs beyond one client's, so that it does not wrap (PSA section V).

`failure` is the chance of a carry that is allowed in one coordinate of one stage.
"""

import math
from typing import Literal

import numpy as np

from fleetveil.privacy.secure.digits import Stage

Rule = Literal["worst_case", "concentration", "exact"]


def noise_tail(scale: float, clients: int, failure: float, skellam: bool = False) -> float:
    """Return u of PSA eq. 19, which all clients' noise on one coordinate exceeds with chance `failure`."""
    log = math.log(2 / failure)
    tail = scale * math.sqrt(2 * clients * log)
    if skellam:
        tail += 2 / 3 * log  # Skellam noise is not sub-Gaussian, and takes Bernstein's term.
    return tail


def margin_for(stage: Stage, extent: float) -> int:
    """Return the least m at which sums within ±`extent` keep their value modulo ρ^(width + m)."""
    margin = 0
    while stage.base * stage.radix**margin / 2 <= extent:
        margin += 1
    return margin


def worst_case_extent(largest: int, clients: int, tail: float) -> float:
    """Return the largest sum by PSA Theorem 1(a), which assumes nothing of the data."""
    return clients * largest + tail


def concentration_extent(largest: int, clients: int, tail: float, failure: float) -> float:
    """Return the largest sum by PSA Theorem 1(b), for independent symbols with a mean of zero.

    Their second moment is taken as the square of the largest symbol.
    """
    log = math.log(4 / failure)
    bernstein = math.sqrt(2 * clients * log) * largest + 2 / 3 * largest * log
    return min(bernstein, clients * largest) + tail


def exact_tails(base: int, clients: int, noise: np.ndarray | None = None) -> np.ndarray:
    """Return P(|sum| > k) for each k, for independent uniform digits and noise of a given law.

    Such digits are the prior of PSA Theorem 2.
    """
    law = np.full(base, 1 / base)
    if noise is not None:
        law = np.convolve(law, noise)
    total = _law_of_sum(law, clients)
    above_zero = total[len(total) // 2 + 1 :]
    return np.append(2 * np.cumsum(above_zero[::-1])[::-1], 0.0)


def _law_of_sum(law: np.ndarray, count: int) -> np.ndarray:
    """Return the law of the sum of `count` independent draws, by repeated squaring."""
    total = np.ones(1)
    while count:
        if count % 2 == 1:
            total = _convolve(total, law)
        count //= 2
        if count:
            law = _convolve(law, law)
    return total


def _convolve(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the convolution of two symmetric laws, without its negligible ends.

    It is direct while that is quick, which keeps far tails exact. The FFT is good to about 1e-15.
    """
    if len(one) * len(other) <= 10**8:
        law = np.convolve(one, other)
        floor = 1e-60
    else:
        size = len(one) + len(other) - 1
        padded = 2 ** size.bit_length()
        law = np.fft.irfft(np.fft.rfft(one, padded) * np.fft.rfft(other, padded), padded)[:size]
        floor = 1e-15 * law.max()
    cut = int(np.argmax(law > floor))
    return np.maximum(law[cut : len(law) - cut], 0)


def carry_probability(tails: np.ndarray, modulus: int) -> float:
    """Return the chance that a sum with these tails wraps around this modulus."""
    return float(tails[min(modulus // 2, len(tails) - 1)])


def exact_extent(tails: np.ndarray, failure: float) -> int:
    """Return the least k that a sum with these tails exceeds with a chance of at most `failure`."""
    return int(np.argmax(tails <= failure))
