"""A vehicle's report of one day: which links it crossed, and how far their times were from the map's."""

from typing import NamedTuple

import numpy as np

from fleetveil.tasks.navigation.classes import CLASSES

UNIT_S = 20.0  # A report counts delays in this unit, so that they are about as large as its visits.
# Every report is zero in so many places, where the sum therefore shows how much noise a mechanism added.
BLANKS = 128
_CLASS_SHARE = 0.2  # Of a report's squared norm. A class pools many links, and so needs little.


class Sums(NamedTuple):
    """The visits to each link or class, and the delays on those visits. Their ratio is the mean delay."""

    visits: np.ndarray
    delays: np.ndarray


class Parts(NamedTuple):
    """Views of the parts of a report, or of a sum of reports."""

    classes: Sums
    links: Sums
    blanks: np.ndarray


def blocks(links: int) -> list[int]:
    """Return the size of each part of a report, in order."""
    return [CLASSES, CLASSES, links, links, BLANKS]


def parts(report: np.ndarray) -> Parts:
    """Return the parts of a report."""
    links = (len(report) - sum(blocks(0))) // 2
    class_visits, class_delays, link_visits, link_delays, blanks = np.split(report, np.cumsum(blocks(links))[:-1])
    return Parts(Sums(class_visits, class_delays), Sums(link_visits, link_delays), blanks)


def write(crossed: np.ndarray, delays_s: np.ndarray, link_classes: np.ndarray) -> np.ndarray:
    """Return the report of a trip over these links. Its L2 norm is 1, or 0 if the trip crossed none."""
    report = np.zeros(sum(blocks(len(link_classes))))
    if not len(crossed):
        return report
    view = parts(report)
    _fill(view.classes, link_classes[crossed], delays_s / UNIT_S, _CLASS_SHARE)
    _fill(view.links, crossed, delays_s / UNIT_S, 1 - _CLASS_SHARE)
    return report


def _fill(sums: Sums, places: np.ndarray, delays: np.ndarray, squared_norm: float) -> None:
    """Add up the visits and delays, and scale both alike, which leaves their ratios as they are."""
    np.add.at(sums.visits, places, 1)
    np.add.at(sums.delays, places, delays)
    scale = np.sqrt(squared_norm / (sums.visits @ sums.visits + sums.delays @ sums.delays))
    sums.visits[:] *= scale
    sums.delays[:] *= scale
