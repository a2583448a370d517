"""Hands each observer its sightings, its shadow runs and its camera, and collects what it then says."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetveil.attacks.origin.attackers import in_equal_shares
from fleetveil.attacks.origin.city import observers
from fleetveil.attacks.origin.city.attackers import LEAST_CHANCE, Known
from fleetveil.attacks.tracking import clues, sightings
from fleetveil.attacks.tracking.attack import has_readable_payloads
from fleetveil.attacks.tracking.clues import ClueReader
from fleetveil.attacks.tracking.metrics import Reading
from fleetveil.attacks.tracking.observer import Observer
from fleetveil.attacks.tracking.runs import Run
from fleetveil.attacks.tracking.tracks import Followed
from fleetveil.privacy.aggregators.noisy_sum import NoisySum

NO_GUESS = -1


class Guess(NamedTuple):
    """The origin that one observer's method gives each vehicle, or each track."""

    reading: Reading
    method: str
    origins: np.ndarray


class Answer(NamedTuple):
    """What one observer says, with its camera in one round."""

    reading: Reading
    camera: int  # That round, counted from 0.
    senders: np.ndarray  # A table of the vehicle that it takes to be behind each slot.
    guesses: list[Guess]


class Trial:
    """The attack by observers who may learn from the `known` vehicles of the shadow runs."""

    def __init__(
        self, target: Run, shadows: Sequence[Run], known: np.ndarray, own_fleet_rounds: Collection[int]
    ) -> None:
        self._target = target
        self._shadows = shadows
        self._known = Known(known, target.origins[known], target.origin_count)
        self._readers = self._clue_readers()
        self._from_own_fleet = self._clues_from_own_fleet(own_fleet_rounds)
        self._from_sums = self._clues_from_sums()

    def answers(self, cameras: Sequence[int]) -> Iterator[Answer]:
        for reading, seen in self._target.sightings.items():
            shadows = [shadow.as_shadow(reading, self._known.vehicles) for shadow in self._shadows]
            further_clues = self._from_own_fleet.get(reading, {})
            observer = Observer(seen, shadows, self._readers, further_clues, self._target.view.rsus)
            for camera in cameras:
                followed = observer.follow(camera)
                vehicle_of_track = self._target.holders[reading][camera]  # This is all that the camera tells.
                track_of_vehicle = np.argsort(vehicle_of_track)
                guesses = [
                    by_track._replace(origins=by_track.origins[track_of_vehicle])
                    for by_track in self._guesses(reading, observer, followed, vehicle_of_track)
                ]
                yield Answer(reading, camera, vehicle_of_track[followed.tracks], guesses)

    def _guesses(
        self, reading: Reading, observer: Observer, followed: Followed, vehicle_of_track: np.ndarray
    ) -> Iterator[Guess]:
        """Yield each method's origins, by track."""
        weighed = dict(observer.weigh_origins(followed))
        for method, log_likelihoods in weighed.items():
            yield Guess(reading, method, self._likeliest(log_likelihoods))

        # Under split there are no payloads to follow. The aggregator has the sums in their place.
        if self._from_sums is not None:
            from_sums = self._from_sums[vehicle_of_track]
            yield Guess("payloads", "sums", self._likeliest(from_sums))
            for method, log_likelihoods in weighed.items():
                yield Guess("both", method, self._likeliest(log_likelihoods))
                yield Guess("both", f"{method}, and sums", self._likeliest(log_likelihoods + from_sums))

        if not self._target.is_city:  # Matching needs origins of equal size.
            for method, matched in observer.match_origins(followed):
                origins = [matched.get(track, NO_GUESS) for track in range(len(vehicle_of_track))]
                yield Guess(reading, method, np.array(origins))

    def _likeliest(self, log_likelihoods: np.ndarray) -> np.ndarray:
        """Return each track's origin. On a map, the attacker knows that the origins have equal shares."""
        if self._target.is_city:
            return np.asarray((log_likelihoods + np.log(self._known.shares + LEAST_CHANCE)).argmax(axis=1))
        origins = np.arange(self._target.origin_count)
        return np.array(in_equal_shares(log_likelihoods, origins, self._target.view.clients))

    def _clue_readers(self) -> dict[str, ClueReader]:
        """Return a classifier for each kind of evidence. Each learns from that kind alone."""
        target = self._target
        if target.origin_count < 2:
            return {}
        fullest: Reading = "both" if "both" in target.sightings else "contacts"
        shadows = [shadow.as_shadow(fullest, self._known.vehicles) for shadow in self._shadows]
        kinds = target.sightings[fullest].origin_evidence
        return {kind: ClueReader(kind, shadows, target.origin_count) for kind in kinds}

    def _clues_from_own_fleet(self, rounds: Collection[int]) -> dict[Reading, dict[str, np.ndarray]]:
        """Return the clues from templates, in the slots of each observer who reads payloads."""
        view = self._target.view
        origin_count = self._target.origin_count
        can_compare = "q_network" in view.task.offers and has_readable_payloads(view.mechanism)
        has_spare_templates = 2 <= origin_count < view.clients  # Their scatter must be estimated.
        if not (rounds and can_compare and has_spare_templates):
            return {}
        by_place = clues.from_own_fleet(sightings.payloads_view(view), rounds, origin_count)
        place_of_name = np.argsort(sightings.names_by_place(view), axis=1)
        by_name = np.take_along_axis(by_place, place_of_name[..., None], axis=1)
        return {"payloads": {"templates": by_place}, "both": {"templates": by_name}}

    def _clues_from_sums(self) -> np.ndarray | None:
        """Return what one of split's aggregators learns of each vehicle, if it knows all other reports."""
        view = self._target.view
        reports = self._target.recording.true_reports
        has_only_sums = isinstance(view.mechanism, NoisySum) and not has_readable_payloads(view.mechanism)
        if not (reports and has_only_sums and self._readers):
            return None
        attacker = observers.aggregator_of_sums(view, reports, self._target.names)
        chances = attacker.chances(self._known, np.arange(view.clients))
        return np.asarray(np.log((chances + LEAST_CHANCE) / (self._known.shares + LEAST_CHANCE)))
