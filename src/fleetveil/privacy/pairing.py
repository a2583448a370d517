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
_BLOCK = 2**15  # So many keys are handled at once, so that they stay in the processor's cache.


@dataclass(frozen=True)
class RoundSecret:
    """The group secret, and the public facts that bind it to one round."""

    secret: bytes = field(repr=False)
    context: bytes
    members: tuple[int, ...]
    round: int
    parameters: int

    def sort_keys(self) -> KeyStreams:
        """Return a stream for each member, whose words put the members in order at each parameter."""
        return KeyStreams(derive(self.secret, "pair", self.context), self.round, self.members)

    def coins(self, count: int) -> KeyStreams:
        """Return so many streams, whose words become thresholds."""
        return KeyStreams(derive(self.secret, "coin", self.context), self.round, range(count))


def _uniform(words: np.ndarray) -> np.ndarray:
    """Return the point in [0, 1) that the top 53 bits of each word give."""
    return (words >> 11).view(np.int64) * GRID


def own_pair_values(shared: RoundSecret, me: int) -> np.ndarray:
    """Return HiddenPairValue of CPQ Algorithm K.1 for every parameter, as one vehicle computes it alone."""
    sort_keys = shared.sort_keys().read(shared.parameters)
    coins = _uniform(shared.coins(len(shared.members) // 2).read(shared.parameters))
    position = shared.members.index(me)
    mine = sort_keys[position]
    # An equal key ranks first if its member comes first.
    rank = (sort_keys[:position] <= mine).sum(axis=0) + (sort_keys[position:] < mine).sum(axis=0)
    has_partner = rank < 2 * len(coins)
    values = np.full(shared.parameters, np.nan)
    values[has_partner] = coins[rank[has_partner] // 2, np.flatnonzero(has_partner)]
    return np.where(rank % 2 == 0, values, 1 - GRID - values)


@lru_cache(maxsize=1)
def paired(shared: RoundSecret) -> np.ndarray:
    """Return the `own_pair_values` of every member, as a row for each."""
    pairs = len(shared.members) // 2
    coins = shared.coins(pairs)

    def by_rank(width: int) -> np.ndarray:
        values = np.empty((len(shared.members), width))
        leaders = _uniform(coins.read(width))
        values[0 : 2 * pairs : 2] = leaders
        values[1 : 2 * pairs : 2] = 1 - GRID - leaders
        values[2 * pairs :] = np.nan
        return values

    return _deal(shared, by_rank)


@lru_cache(maxsize=1)
def stratified(shared: RoundSecret) -> np.ndarray:
    """Return thresholds at which the member of rank k among n has its own coin in [k/n, (k + 1)/n)."""
    count = len(shared.members)
    coins = shared.coins(count)
    ranks = np.arange(count)[:, None]

    def by_rank(width: int) -> np.ndarray:
        return np.asarray(np.minimum((ranks + _uniform(coins.read(width))) / count, 1 - GRID))

    return _deal(shared, by_rank)


def _deal(shared: RoundSecret, by_rank: Callable[[int], np.ndarray]) -> np.ndarray:
    """Return a row for each member. At each parameter, the one with the k-th least key gets the k-th value.

    `by_rank(width)` gives the values of the next `width` parameters, with a row for each rank.
    """
    sort_keys = shared.sort_keys()
    dealt = np.empty((len(shared.members), shared.parameters))
    block_width = max(_BLOCK // len(shared.members), 512)
    for start in range(0, shared.parameters, block_width):
        width = min(block_width, shared.parameters - start)
        rows = ranking(sort_keys.read(width))
        columns = np.arange(start, start + width)
        dealt.reshape(-1)[rows * shared.parameters + columns] = by_rank(
            width
        )  # One index is quicker than two.
    dealt.flags.writeable = False
    return dealt


def ranking(keys: np.ndarray) -> np.ndarray:
    """Return a stable argsort down each column.

    Sorting the keys, each tagged with its row in its lowest bits, is quicker than NumPy's argsort.
    """
    row_bits = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = np.bitwise_and(keys.T, ~row_bits, order="C")
    tagged |= np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    neighbours = tagged.reshape(-1)
    least_difference = (neighbours[1:] ^ neighbours[:-1]).min(initial=row_bits + 1)
    if least_difference <= row_bits:  # Two keys differ only in the bits that the tags replaced.
        return np.argsort(keys, axis=0, kind="stable")
    return np.bitwise_and(tagged.T, row_bits, order="C").view(np.int64)
