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
    """A new secret, and a share for each holder. Any `threshold` of them give it, and fewer tell nothing."""
    coefficients = _uniform(threshold * _ELEMENTS, random).reshape(threshold, _ELEMENTS)
    shares = _dot(_powers(holders, threshold), coefficients).astype("<u4").tobytes()
    starts = range(0, len(shares), SHARE_BYTES)
    return coefficients[0].astype("<u4").tobytes(), [shares[at : at + SHARE_BYTES] for at in starts]


def recover(holders: Sequence[int], shares: Sequence[bytes]) -> bytes:
    """`holders` are the shares' positions in the list that was dealt."""
    values = np.frombuffer(b"".join(shares), "<u4").reshape(-1, _ELEMENTS).astype(np.int64)
    return _dot(_lagrange_at_zero(tuple(holders)), values).astype("<u4").tobytes()


def _uniform(count: int, random: Randomness) -> np.ndarray:
    while ((values := np.frombuffer(random(4 * count), "<u4") >> 1) == PRIME).any():
        pass
    return values.astype(np.int64)


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """In halves of 16 bits, so that no sum of fewer than 65,536 products overflows."""
    return np.asarray((((left >> 16) @ right % PRIME << 16) + (left & 0xFFFF) @ right) % PRIME)


@lru_cache(maxsize=8)
def _powers(holders: int, threshold: int) -> np.ndarray:
    return np.array([[pow(x, n, PRIME) for n in range(threshold)] for x in range(1, holders + 1)])


@lru_cache(maxsize=1024)
def _lagrange_at_zero(holders: tuple[int, ...]) -> np.ndarray:
    weights = []
    for own in holders:
        above = below = 1
        for other in holders:
            if other != own:
                above, below = above * (other + 1) % PRIME, below * (other - own) % PRIME
        weights.append(above * pow(below, -1, PRIME) % PRIME)
    return np.array(weights)
