"""Follows the vehicles of the camera's round through all other rounds. A track has its slot in that round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from fleetveil.attacks.tracking.sightings import Sightings

LogOdds = Callable[[int, int], np.ndarray]  # For two rounds: that two slots hold the same vehicle.

_RECENT_ROUNDS = 2  # A slot is compared with the camera's round, and with so many before it on the way.
_BALANCINGS = 20
_LEAST_ODDS = 1e-12


@dataclass(frozen=True)
class Followed:
    """What the attacker believes of every round, once it has been told one."""

    camera: int  # That round, counted from 0.
    tracks: np.ndarray  # A table of the likeliest track of each slot.
    # By round: the chance that each track has each slot. It is empty where names last, and leave no doubt.
    beliefs: dict[int, np.ndarray]

    def evidence(self, clues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each track's clue from the camera's round, and the sum of its clues from the others.

        A round gives the mean likelihood of the slots that the track may have. So a doubtful link counts
        for little, and a wrong one does little harm.
        """
        others = np.zeros_like(clues[0])
        for round_, own_clues in enumerate(clues):
            if round_ == self.camera:
                continue
            if not self.beliefs:
                others += own_clues
                continue
            likelihoods = np.exp(own_clues - own_clues.max(axis=1, keepdims=True))
            likelihoods /= likelihoods.mean(axis=1, keepdims=True)
            others += np.log(self.beliefs[round_] @ likelihoods + _LEAST_ODDS)
        return clues[self.camera], others


def by_lasting_names(sightings: Sightings, camera: int) -> Followed:
    rounds, slots = sightings.uploaded.shape
    return Followed(camera, np.tile(np.arange(slots), (rounds, 1)), beliefs={})


def follow(sightings: Sightings, log_odds: LogOdds, camera: int) -> Followed:
    """Link round after round, forwards and backwards from the camera's."""
    rounds, slots = sightings.uploaded.shape
    same_group = sightings.groups[:, None] == sightings.groups
    beliefs = {camera: np.eye(slots)}
    tracks = np.tile(np.arange(slots), (rounds, 1))
    for round_, anchors in _steps(camera, rounds):
        odds = np.ones((slots, slots))
        for anchor in anchors:
            pair_log_odds = log_odds(anchor, round_)
            pair_odds = _balanced(np.exp(pair_log_odds - pair_log_odds.max()), same_group)
            odds *= pair_odds if anchor == camera else beliefs[anchor] @ pair_odds
        beliefs[round_] = _balanced(odds / odds.max(axis=1, keepdims=True), same_group)
        track, slot = linear_sum_assignment(np.where(same_group, beliefs[round_], -1), maximize=True)
        tracks[round_, slot] = track
    return Followed(camera, tracks, beliefs)


def _steps(camera: int, rounds: int) -> Iterator[tuple[int, list[int]]]:
    """Yield each other round in the order of linking, with the rounds that it is compared with."""
    for way in (range(camera + 1, rounds), range(camera - 1, -1, -1)):
        for position, round_ in enumerate(way):
            yield round_, [camera, *way[:position][-_RECENT_ROUNDS:]]


def _balanced(odds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return chances in which each track has one slot and each slot one track (Sinkhorn, 1964)."""
    chances = (odds + _LEAST_ODDS) * allowed
    row_factors = np.ones(len(chances))
    column_factors = np.ones(len(chances))
    for _ in range(_BALANCINGS):
        column_factors = 1 / (row_factors @ chances)
        row_factors = 1 / (chances @ column_factors)
    return np.asarray(row_factors[:, None] * chances * column_factors)
