"""Shamir's secret sharing over the integers modulo 2³¹ − 1, for many holders at once.

A secret is five uniform elements of the field, which is 155 bits, and keys are derived from its bytes.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

PRIME = 2**31 - 1
_ELEMENTS = 5
SHARE_BYTES = 4 * _ELEMENTS

Randomness = Callable[[int], bytes]  # Such as `os.urandom`.


def deal(holders: int, threshold: int, random: Randomness) -> tuple[bytes, list[bytes]]:
    """Return a new secret and a share for each holder. Any `threshold` give it, and fewer tell nothing."""
    coefficients = _uniform(threshold * _ELEMENTS, random).reshape(threshold, _ELEMENTS)
    shares = _dot(_powers(holders, threshold), coefficients).astype("<u4").tobytes()
    secret = coefficients[0].astype("<u4").tobytes()
    return secret, [shares[at : at + SHARE_BYTES] for at in range(0, len(shares), SHARE_BYTES)]


def recover(holders: Sequence[int], shares: Sequence[bytes]) -> bytes:
    """Return the secret of these shares. `holders` are their positions in the list that was dealt."""
    values = np.frombuffer(b"".join(shares), "<u4").reshape(-1, _ELEMENTS).astype(np.int64)
    return _dot(_lagrange_at_zero(tuple(holders)), values).astype("<u4").tobytes()


def _uniform(count: int, random: Randomness) -> np.ndarray:
    """Return uniform elements of the field, drawing all again if one falls outside it."""
    while True:
        values = np.frombuffer(random(4 * count), "<u4") >> 1
        if (values < PRIME).all():
            return values.astype(np.int64)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the matrix product in the field.

    It is taken in halves of 16 bits, so that no sum of fewer than 65,536 products overflows.
    """
    high = ((left >> 16) @ right) % PRIME
    low = (left & 0xFFFF) @ right
    return np.asarray(((high << 16) + low) % PRIME)


@lru_cache(maxsize=8)
def _powers(holders: int, threshold: int) -> np.ndarray:
    """Return the Vandermonde matrix of the points 1 to `holders`."""
    return np.array([[pow(x, n, PRIME) for n in range(threshold)] for x in range(1, holders + 1)])


@lru_cache(maxsize=1024)
def _lagrange_at_zero(holders: tuple[int, ...]) -> np.ndarray:
    """Return the weights that turn these holders' shares into the polynomial's value at zero."""
    weights = []
    for own in holders:
        numerator = 1
        denominator = 1
        for other in holders:
            if other != own:
                numerator = numerator * (other + 1) % PRIME
                denominator = denominator * (other - own) % PRIME
        weights.append(numerator * pow(denominator, -1, PRIME) % PRIME)
    return np.array(weights)
