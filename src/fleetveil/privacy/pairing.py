"""Shared thresholds from the group secret: a hidden order of the members at each parameter, and coins.

A threshold is a multiple of 2⁻⁵³ in [0, 1). Its complement is 1 − 2⁻⁵³ − V, on the same grid, so both
partners' thresholds are exactly uniform on it. NaN marks the odd one out, who must draw privately.
The functions for a whole fleet are cached, since all of its simulated members ask the same in a round.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from fleetveil.crypto.keys import KeyStreams, derive

GRID = 2.0**-53
_BLOCK = 2**15  # Keys handled at once, so that they stay in the processor's cache.


@dataclass(frozen=True)
class RoundSecret:
    secret: bytes = field(repr=False)
    context: bytes
    members: tuple[int, ...]
    round: int
    parameters: int

    def sort_keys(self) -> KeyStreams:
        return KeyStreams(derive(self.secret, "pair", self.context), self.round, self.members)

    def coins(self, count: int) -> KeyStreams:
        return KeyStreams(derive(self.secret, "coin", self.context), self.round, range(count))


def _uniform(words: np.ndarray) -> np.ndarray:
    return (words >> 11).view(np.int64) * GRID


def own_pair_values(shared: RoundSecret, me: int) -> np.ndarray:
    """HiddenPairValue of CPQ Algorithm K.1 for every parameter, as one vehicle computes it alone."""
    sort_keys, position = shared.sort_keys().read(shared.parameters), shared.members.index(me)
    coins = _uniform(shared.coins(len(shared.members) // 2).read(shared.parameters))
    mine = sort_keys[position]
    rank = (sort_keys[:position] <= mine).sum(axis=0) + (sort_keys[position:] < mine).sum(axis=0)
    has_partner = rank < 2 * len(coins)
    values = np.full(shared.parameters, np.nan)
    values[has_partner] = coins[rank[has_partner] // 2, np.flatnonzero(has_partner)]
    return np.where(rank % 2 == 0, values, 1 - GRID - values)


@lru_cache(maxsize=1)
def paired(shared: RoundSecret) -> np.ndarray:
    """`own_pair_values` of every member, a row each."""
    pairs = len(shared.members) // 2
    coins = shared.coins(pairs)

    def by_rank(width: int) -> np.ndarray:
        values = np.empty((len(shared.members), width))
        values[0 : 2 * pairs : 2] = leaders = _uniform(coins.read(width))
        values[1 : 2 * pairs : 2] = 1 - GRID - leaders
        values[2 * pairs :] = np.nan
        return values

    return _deal(shared, by_rank)


@lru_cache(maxsize=1)
def stratified(shared: RoundSecret) -> np.ndarray:
    """The member of rank k among n gets a threshold in [k/n, (k + 1)/n), each with a coin of its own."""
    count = len(shared.members)
    coins, ranks = shared.coins(count), np.arange(count)[:, None]
    return _deal(shared, lambda width: np.minimum((ranks + _uniform(coins.read(width))) / count, 1 - GRID))


def _deal(shared: RoundSecret, by_rank: Callable[[int], np.ndarray]) -> np.ndarray:
    """At each parameter, the member with the k-th least key gets the k-th value."""
    sort_keys, dealt = shared.sort_keys(), np.empty((len(shared.members), shared.parameters))
    most = max(_BLOCK // len(shared.members), 512)
    for start in range(0, shared.parameters, most):
        width = min(most, shared.parameters - start)
        places = ranking(sort_keys.read(width)) * shared.parameters + np.arange(start, start + width)
        dealt.reshape(-1)[places] = by_rank(width)
    dealt.flags.writeable = False
    return dealt


def ranking(keys: np.ndarray) -> np.ndarray:
    """A stable argsort down each column. Sorting keys with their row in their lowest bits is quicker."""
    row_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = np.bitwise_and(keys.T, ~row_bits, order="C")
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    neighbours = tagged.reshape(-1)
    if (neighbours[1:] ^ neighbours[:-1]).min(initial=row_bits + 1) <= row_bits:  # The bits given up decide.
        return np.argsort(keys, axis=0, kind="stable")
    return np.bitwise_and(tagged.T, row_bits, order="C").view(np.int64)
