"""Sorts links into a few classes by what anyone can read from the map."""

import numpy as np

from fleetveil.traffic.city.links import Links

_QUEUE_M = 60  # A signal's queue spills back over a link that is shorter than this.
_LONG_M = 100
_SIGNAL, _BEFORE_SIGNAL, _YIELD, _OPEN = _ENDINGS = range(4)
CLASSES = len(_ENDINGS) * 2 * 2


def of_links(links: Links) -> np.ndarray:
    """Return each link's class, from what stands at its end, whether it is long, and whether it is wide."""
    roads = links.roads
    endings = [_ending(links, link) for link in range(len(links))]
    is_long = np.array(roads.length_m) >= _LONG_M
    is_wide = np.array(roads.lanes) > 1
    return np.ravel_multi_index((endings, is_long, is_wide), (len(_ENDINGS), 2, 2))


def _ending(links: Links, link: int) -> int:
    roads = links.roads
    if links.has_signal[link]:
        return _SIGNAL
    if any(links.has_signal[after] and roads.length_m[after] < _QUEUE_M for after in roads.turns[link]):
        return _BEFORE_SIGNAL
    if links.must_yield[link]:
        return _YIELD
    return _OPEN
