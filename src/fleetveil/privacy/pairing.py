"""Hidden pairings and complementary thresholds from the group secret (CPQ Algorithm K.1).

A threshold is a multiple of 2⁻⁵³ in [0, 1). Its complement is 1 − 2⁻⁵³ − V, on the same grid, so both
partners' thresholds are exactly uniform on it. NaN marks the odd one out, who must draw privately.
"""

from functools import lru_cache

import numpy as np

from fleetveil.crypto.keys import derive, key_stream

GRID = 2.0**-53


def own_thresholds(
    secret: bytes, context: bytes, members: tuple[int, ...], round_: int, parameters: int, me: int
) -> np.ndarray:
    """HiddenPairValue for every coordinate, as one vehicle computes it alone."""
    sort_keys, coins = _streams(secret, context, members, round_, parameters)
    position = members.index(me)
    mine = sort_keys[position]
    rank = (sort_keys[:position] <= mine).sum(axis=0) + (sort_keys[position:] < mine).sum(axis=0)
    paired = rank < 2 * len(coins)
    shared = np.full(parameters, np.nan)
    shared[paired] = coins[rank[paired] // 2, np.flatnonzero(paired)]
    return np.where(rank % 2 == 0, shared, 1 - GRID - shared)


@lru_cache(maxsize=1)
def fleet_thresholds(
    secret: bytes, context: bytes, members: tuple[int, ...], round_: int, parameters: int
) -> np.ndarray:
    """`own_thresholds` of every member, a row each. Cached, as simulated members all ask the same."""
    sort_keys, coins = _streams(secret, context, members, round_, parameters)
    by_rank = np.full(sort_keys.shape, np.nan)
    by_rank[0 : 2 * len(coins) : 2] = coins
    by_rank[1 : 2 * len(coins) : 2] = 1 - GRID - coins
    thresholds = np.empty_like(by_rank)
    np.put_along_axis(thresholds, np.argsort(sort_keys, axis=0, kind="stable"), by_rank, axis=0)
    thresholds.flags.writeable = False
    return thresholds


def _streams(
    secret: bytes, context: bytes, members: tuple[int, ...], round_: int, parameters: int
) -> tuple[np.ndarray, np.ndarray]:
    pair_key, coin_key = derive(secret, "pair", context), derive(secret, "coin", context)
    sort_keys = np.stack([key_stream(pair_key, round_, member, parameters) for member in members])
    coins = np.empty((len(members) // 2, parameters))
    for pair, row in enumerate(coins):
        np.multiply((key_stream(coin_key, round_, pair, parameters) >> 11).view(np.int64), GRID, out=row)
    return sort_keys, coins
