"""Learns from the shadow runs how likely two sightings are to be of one vehicle."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from fleetveil.attacks.tracking.lessons import ShadowRun
from fleetveil.attacks.tracking.sightings import Sightings

_LONGEST_GAP = 3  # Pairs that are further apart, in rounds, share the model of this gap.
_PAIRS_OF_ROUNDS = 60  # So many are drawn from each shadow run for each gap.
_TIME_SCALES_S = (10, 60, 300)


class Described(NamedTuple):
    """Sightings, with the chance of each origin at each of them."""

    sightings: Sightings
    origin_chances: np.ndarray

    @classmethod
    def of(cls, sightings: Sightings, clues: Iterable[np.ndarray]) -> "Described":
        """Join the clues of each kind of evidence, as if they were independent."""
        no_clue = np.zeros((*sightings.uploaded.shape, 1))
        return cls(sightings, softmax(sum(clues, start=no_clue), axis=-1))


class _Pairs(NamedTuple):
    """Slots of an earlier and of a later round. Their two arrays broadcast against each other."""

    earlier: int
    later: int
    earlier_slots: np.ndarray
    later_slots: np.ndarray

    def both(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return table[self.earlier, self.earlier_slots], table[self.later, self.later_slots]


class Linker:
    """A logistic regression, for each gap between rounds, on place, time, distance, habit and payload."""

    def __init__(self, shadows: Sequence[ShadowRun], described: Sequence[Described], rsus: int) -> None:
        self._place_weights, self._usual_shifts_s = _tables_by_pair_of_places(shadows, places=rsus + 1)
        rounds = len(shadows[0].holders)
        rng = np.random.default_rng(0)
        self._weights = {
            gap: self._fit(shadows, described, gap, rng) for gap in range(1, min(_LONGEST_GAP + 1, rounds))
        }

    def log_odds(self, seen: Described, round_: int, other_round: int) -> np.ndarray:
        """Return the log-odds, up to a constant, that a slot of each round holds the same vehicle."""
        if round_ > other_round:
            return self.log_odds(seen, other_round, round_).T
        slots = np.arange(len(seen.sightings.groups))
        cues = self._cues(seen, _Pairs(round_, other_round, slots[:, None], slots[None]))
        weights = self._weights[min(other_round - round_, _LONGEST_GAP)]
        return np.asarray(sum(weight * cue for weight, cue in zip(weights, cues, strict=True)))

    def _fit(
        self, shadows: Sequence[ShadowRun], described: Sequence[Described], gap: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the weight of each cue, from pairs of one vehicle and pairs of two."""
        rows = []
        is_one_vehicle = []
        for shadow, seen in zip(shadows, described, strict=True):
            slots = shadow.known_slots
            for earlier, later in _pairs_of_rounds(len(slots), gap, rng):
                for later_slots in (slots[later], rng.permutation(slots[later])):
                    pairs = _Pairs(earlier, later, slots[earlier], later_slots)
                    rows.append(np.column_stack(self._cues(seen, pairs)))
                    is_one_vehicle.append(later_slots == slots[later])
        labels = np.concatenate(is_one_vehicle)
        if labels.all():
            return np.zeros(rows[0].shape[1])
        return np.asarray(LogisticRegression(max_iter=300).fit(np.concatenate(rows), labels).coef_[0])

    def _cues(self, seen: Described, pairs: _Pairs) -> list[np.ndarray]:
        sightings = seen.sightings
        uploaded, uploaded_later = pairs.both(sightings.uploaded)
        cues = [(uploaded == uploaded_later).astype(float)]

        # Habit: whether both sightings point to the same origin.
        chances, later_chances = pairs.both(seen.origin_chances)
        same_origin = np.einsum("...o,...o->...", chances, later_chances)
        cues.append(np.log(same_origin * chances.shape[-1] + 1e-3))

        if sightings.places is not None and sightings.times_s is not None:
            places = pairs.both(sightings.places)
            time_s, later_time_s = pairs.both(sightings.times_s)
            surprise_s = later_time_s - time_s - self._usual_shifts_s[places]
            is_timed = np.isfinite(surprise_s)
            cues += [self._place_weights[places], is_timed.astype(float)]
            # Each of these is, but for its sign, the log-density of a Cauchy distribution.
            cues += [np.log1p(np.where(is_timed, surprise_s / scale_s, 0) ** 2) for scale_s in _TIME_SCALES_S]

        if sightings.places is not None and sightings.distances_m is not None:
            place, later_place = pairs.both(sightings.places)
            distance_m, later_distance_m = pairs.both(sightings.distances_m)
            is_same_place = place == later_place
            cues += [
                is_same_place.astype(float),
                is_same_place * np.log1p(np.abs(later_distance_m - distance_m)),
            ]

        if sightings.cosines is not None:
            cosines = sightings.cosines[pairs.earlier, :, pairs.later, :]
            cues.append(cosines[pairs.earlier_slots, pairs.later_slots] / max(cosines.std(), 1e-12))
        return cues


def _pairs_of_rounds(rounds: int, gap: int, rng: np.random.Generator) -> list[list[int]]:
    """Return a sample of the pairs of rounds that the model of this gap serves."""
    earlier, later = np.triu_indices(rounds, k=1)
    pairs = np.column_stack([earlier, later])[np.minimum(later - earlier, _LONGEST_GAP) == gap]
    return list(rng.permutation(pairs)[:_PAIRS_OF_ROUNDS].tolist())


def _tables_by_pair_of_places(shadows: Sequence[ShadowRun], places: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two tables by the places at which a vehicle is seen in two rounds.

    The first has the logarithm of how much likelier that pair is for one vehicle than for two. The second
    has how much later in its trip a vehicle usually meets the second place than the first.
    """
    counts = np.ones((places, places))
    shifts_s: dict[tuple[int, int], list[float]] = {}
    for shadow in shadows:
        sightings = shadow.sightings
        if sightings.places is None or sightings.times_s is None:
            continue
        own_places = np.take_along_axis(sightings.places, shadow.known_slots, axis=1)
        own_shifts_s = np.diff(np.take_along_axis(sightings.times_s, shadow.known_slots, axis=1), axis=0)
        for place, next_place, shift_s in zip(
            own_places[:-1].flat, own_places[1:].flat, own_shifts_s.flat, strict=True
        ):
            counts[place, next_place] += 1
            counts[next_place, place] += 1
            if place and next_place:
                shifts_s.setdefault((place, next_place), []).append(shift_s)
                shifts_s.setdefault((next_place, place), []).append(-shift_s)
    usual_shifts_s = np.zeros((places, places))
    for pair, seen_s in shifts_s.items():
        usual_shifts_s[pair] = np.median(seen_s)
    if_independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return np.log(counts / if_independent), usual_shifts_s
