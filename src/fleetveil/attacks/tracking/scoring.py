"""Hands each observer its sightings and shadow runs, and scores its tracks and origins against the truth."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fleetveil.attacks.attack import AttackerScores, Recording, Scores
from fleetveil.attacks.origin.attackers import in_equal_shares
from fleetveil.attacks.origin.city import observers, zones
from fleetveil.attacks.origin.city.attackers import Known
from fleetveil.attacks.origin.templates import spread_over
from fleetveil.attacks.tracking import clues, sightings
from fleetveil.attacks.tracking.attack import Tracking, has_readable_payloads
from fleetveil.attacks.tracking.clues import ClueReader
from fleetveil.attacks.tracking.lessons import ShadowRun
from fleetveil.attacks.tracking.metrics import Reading, origin_attacker
from fleetveil.attacks.tracking.observer import Observer
from fleetveil.attacks.tracking.tracks import Followed
from fleetveil.federation.names import Names
from fleetveil.privacy.aggregators.noisy_sum import NoisySum
from fleetveil.streams import stream
from fleetveil.traffic.city.links import Links

_SHUFFLES = 20
_LEAST_CHANCE = 1e-3
_SUMS = "sums"


class _Run:
    """One run's sightings, beside the truth behind them."""

    def __init__(self, recording: Recording, zone_count: int) -> None:
        self.recording = recording
        self.view = recording.view
        self.sightings = sightings.of_observers(self.view)
        self.is_city = isinstance(self.view.roads, Links)
        # Each vehicle's origin or home zone, numbered from 0. Where nothing drives, all have the same.
        self.origins = np.unique(recording.origins or [0] * self.view.clients, return_inverse=True)[1]
        if self.view.roads and self.is_city:
            homes_m = np.array([self.view.roads.shapes[origin][0] for origin in recording.origins])
            self.origins = zones.of_homes(homes_m, zone_count)

    def names(self, round_: int) -> Names:
        if not self.view.defence.pseudonyms:
            return Names()
        groups = self.sightings["contacts"].groups
        members = [np.flatnonzero(groups == group).tolist() for group in range(groups.max() + 1)]
        return Names.drawn(self.recording.seed, round_, members)

    @cached_property
    def holders(self) -> dict[Reading, np.ndarray]:
        """For each observer, a table of the vehicle behind each of its slots."""
        rounds = map(self.names, range(1, self.view.rounds + 1))
        by_name = np.array([[names.holder(name) for name in range(self.view.clients)] for names in rounds])
        by_place = np.take_along_axis(by_name, sightings.names_by_place(self.view), axis=1)
        return {"contacts": by_name, "payloads": by_place, "both": by_name}

    def as_shadow(self, reading: Reading, known: np.ndarray) -> ShadowRun:
        return ShadowRun(self.sightings[reading], self.holders[reading], self.origins, known)


@dataclass(frozen=True)
class _Fold:
    """The vehicles that the attacker may study in its shadow runs, and those that it is scored on."""

    known: np.ndarray
    scored: np.ndarray


def run(attack: Tracking, target: Recording, shadows: Sequence[Recording]) -> Scores:
    """Return each observer's scores. The headline is the share of uploads that the best of them tracks."""
    runs = [_Run(recording, attack.zones) for recording in [target, *shadows]]
    scorer = _Scorer(attack, runs[0], runs[1:])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # A small fleet has few rows for each origin.
        for fold in _folds(runs[0]):
            scorer.attack(fold)
    return scorer.scores()


def _folds(target: _Run) -> list[_Fold]:
    everyone = np.arange(target.view.clients)
    if not target.is_city:
        return [_Fold(known=everyone, scored=everyone)]
    first, second = np.array_split(stream(target.recording.seed, "known half").permutation(everyone), 2)
    return [_Fold(known=first, scored=second), _Fold(known=second, scored=first)]


class _Scorer:
    """Collects what every observer guesses with each camera, by true vehicle."""

    def __init__(self, attack: Tracking, target: _Run, shadows: Sequence[_Run]) -> None:
        self._own_fleet_rounds = attack.own_fleet_rounds
        self._target = target
        self._shadows = shadows
        self._origin_count = target.origins.max() + 1
        self._cameras = spread_over(target.view.rounds, attack.cameras)
        # By observer: whether each upload outside a camera's round was put on its vehicle's track.
        self._tracked: dict[Reading, list[bool]] = defaultdict(list)
        # By observer and method: a row for each camera, with each vehicle's guessed origin, or -1 for none.
        self._guesses: dict[Reading, dict[str, np.ndarray]] = defaultdict(dict)

    def attack(self, fold: _Fold) -> None:
        readers = self._clue_readers(fold)
        own_fleet = self._clues_from_own_fleet()
        from_sums = self._clues_from_sums(fold)
        for reading, seen in self._target.sightings.items():
            shadows = [shadow.as_shadow(reading, fold.known) for shadow in self._shadows]
            observer = Observer(seen, shadows, readers, own_fleet.get(reading, {}), self._target.view.rsus)
            for number, camera in enumerate(self._cameras):
                followed = observer.follow(camera - 1)
                vehicles = self._target.holders[reading][followed.camera]  # All that the camera tells.
                self._score_tracks(reading, followed, vehicles, fold)
                for guesser, method, guesses in self._guess(
                    reading, observer, followed, vehicles, from_sums, fold
                ):
                    no_guesses = np.full((len(self._cameras), len(vehicles)), -1)
                    table = self._guesses[guesser].setdefault(method, no_guesses)
                    table[number, fold.scored] = guesses[fold.scored]

    def scores(self) -> Scores:
        tracked = {reading: float(np.mean(hits)) if hits else 0.0 for reading, hits in self._tracked.items()}
        groups = self._target.sightings["contacts"].groups
        sender_chance = len(np.unique(groups)) / len(groups)
        scores: Scores = {"accuracy": max(tracked.values()), "sender_chance": sender_chance}
        scores |= {f"{reading}_accuracy": share for reading, share in tracked.items()}
        if not self._guesses:
            return scores | {"chance": sender_chance}
        origins = self._target.origins
        # On a map the origins have equal shares. In a city this is the share of the fullest zone.
        scores["chance"] = (
            np.bincount(origins).max() / len(origins) if self._target.is_city else 1 / self._origin_count
        )
        scores["attackers"] = {
            origin_attacker(reading): self._best_method(methods) for reading, methods in self._guesses.items()
        }
        return scores

    def _clue_readers(self, fold: _Fold) -> dict[str, ClueReader]:
        """Return a classifier for each kind of evidence. Each learns from that kind alone."""
        if self._origin_count < 2:
            return {}
        fullest: Reading = "both" if "both" in self._target.sightings else "contacts"
        shadows = [shadow.as_shadow(fullest, fold.known) for shadow in self._shadows]
        kinds = self._target.sightings[fullest].origin_evidence
        return {kind: ClueReader(kind, shadows, self._origin_count) for kind in kinds}

    def _clues_from_own_fleet(self) -> dict[Reading, dict[str, np.ndarray]]:
        view = self._target.view
        can_compare = "q_network" in view.task.offers and has_readable_payloads(view.mechanism)
        has_spare_templates = 2 <= self._origin_count < view.clients  # Their scatter must be estimated.
        if not (self._own_fleet_rounds and can_compare and has_spare_templates):
            return {}
        by_place = clues.from_own_fleet(
            sightings.payloads_view(view), self._own_fleet_rounds, self._origin_count
        )
        places = np.argsort(sightings.names_by_place(view), axis=1)
        by_name = np.take_along_axis(by_place, places[..., None], axis=1)
        return {"payloads": {"templates": by_place}, "both": {"templates": by_name}}

    def _clues_from_sums(self, fold: _Fold) -> np.ndarray | None:
        """Return each vehicle's clue to one of two aggregators, in the worst case that the ε allows."""
        view = self._target.view
        reports = self._target.recording.true_reports
        if not reports or not isinstance(view.mechanism, NoisySum) or has_readable_payloads(view.mechanism):
            return None
        known = Known(fold.known, self._target.origins[fold.known], self._origin_count)
        attacker = observers.aggregator_of_sums(view, reports, self._target.names)
        chances = attacker.chances(known, np.arange(view.clients))
        return np.asarray(np.log((chances + _LEAST_CHANCE) / (known.shares + _LEAST_CHANCE)))

    def _score_tracks(self, reading: Reading, followed: Followed, vehicles: np.ndarray, fold: _Fold) -> None:
        holders = self._target.holders[reading]
        counts = self._target.sightings[reading].uploaded & np.isin(holders, fold.scored)
        counts[followed.camera] = False
        self._tracked[reading] += (vehicles[followed.tracks] == holders)[counts].tolist()

    def _guess(
        self,
        reading: Reading,
        observer: Observer,
        followed: Followed,
        vehicles: np.ndarray,
        from_sums: np.ndarray | None,
        fold: _Fold,
    ) -> Iterator[tuple[Reading, str, np.ndarray]]:
        """Yield an observer, a method, and the origin that it gives each vehicle."""
        track_of_vehicle = np.argsort(vehicles)
        if from_sums is not None:
            yield "payloads", _SUMS, self._likeliest(from_sums, fold)
        for method, by_track in observer.weigh_origins(followed):
            by_vehicle = by_track[track_of_vehicle]
            yield reading, method, self._likeliest(by_vehicle, fold)
            if from_sums is not None:
                yield "both", method, self._likeliest(by_vehicle, fold)
                yield "both", f"{method}, and {_SUMS}", self._likeliest(by_vehicle + from_sums, fold)
        if not self._target.is_city:
            for method, guesses in observer.match_origins(followed):
                yield (
                    reading,
                    method,
                    np.array([guesses.get(track, -1) for track in track_of_vehicle.tolist()]),
                )

    def _likeliest(self, log_likelihoods: np.ndarray, fold: _Fold) -> np.ndarray:
        if not self._target.is_city:
            return np.array(
                in_equal_shares(log_likelihoods, np.arange(self._origin_count), len(log_likelihoods))
            )
        counts = np.bincount(self._target.origins[fold.known], minlength=self._origin_count)
        return np.asarray((log_likelihoods + np.log(counts + 1)).argmax(axis=1))

    def _best_method(self, methods: Mapping[str, np.ndarray]) -> AttackerScores:
        """Score the method that did best. It is chosen in hindsight, which errs against the defences."""
        origins = self._target.origins

        def hits(method: str, true_origins: np.ndarray) -> np.ndarray:
            guesses = methods[method]
            return np.where(guesses < 0, 1 / self._origin_count, guesses == true_origins)

        rng = stream(self._target.recording.seed, "shuffled origins")
        shuffles = [rng.permutation(origins) for _ in range(_SHUFFLES)]
        controls = [max(hits(method, shuffled).mean() for method in methods) for shuffled in shuffles]
        best = max(methods, key=lambda method: hits(method, origins).mean())
        best_hits = hits(best, origins)
        return {
            "accuracy": float(best_hits.mean()),
            "shuffled_accuracy": float(np.mean(controls)),
            "accuracy_by_vehicle": best_hits.mean(axis=0).tolist(),
            "accuracy_by_camera": dict(zip(self._cameras, best_hits.mean(axis=1).tolist(), strict=True)),
            "chosen": {self._target.view.rounds: best},
        }
