"""Attackers who are told the zones of some vehicles, and weigh each zone for the others."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fleetveil.attacks.view import View

_TREES = 60
LEAST_CHANCE = 1e-3  # So that no attacker rules a zone out for another.
_TRIP_VARIANCE = 0.05  # The squared distance at which two reports of norm 1 count as the same trip.
_VEHICLES_AT_ONCE = 1000
_NEVER = -1.0


class Known(NamedTuple):
    """The vehicles whose zones an attacker is told."""

    vehicles: np.ndarray
    zones: np.ndarray
    zone_count: int

    @property
    def shares(self) -> np.ndarray:
        """The share of them that lives in each zone."""
        return np.bincount(self.zones, minlength=self.zone_count) / len(self.zones)


class Attacker(Protocol):
    def chances(self, known: Known, targets: np.ndarray) -> np.ndarray:
        """Return a row for each target, with the chance that it lives in each zone."""


class ByContacts:
    """Learns from the known vehicles when and where each zone reaches the RSUs. It reads no payload."""

    def __init__(self, view: View) -> None:
        first_s = np.full((view.clients, view.rsus), np.inf)
        times_first = np.zeros((view.clients, view.rsus))
        times_seen = np.zeros((view.clients, view.rsus))
        uploads = np.zeros(view.clients)
        groups = np.zeros(view.clients)
        for logged in view.log:
            groups[list(logged.members)] = logged.group
            timed = logged.attempts[np.isfinite(logged.attempts["start_s"] + logged.attempts["rsu"])]
            timed = np.sort(timed, order="start_s")
            vehicles = timed["vehicle"]
            rsus = timed["rsu"].astype(int)
            _, firsts = np.unique(vehicles, return_index=True)
            times_first[vehicles[firsts], rsus[firsts]] += 1
            np.add.at(times_seen, (vehicles, rsus), 1)
            np.minimum.at(first_s, (vehicles, rsus), timed["start_s"])
            np.add.at(uploads, vehicles[timed["uplink"]], 1)
        time_of_day_s = np.nan_to_num(first_s.min(axis=1), posinf=_NEVER)
        self._features = np.column_stack([times_first, times_seen, uploads, time_of_day_s, groups])

    def chances(self, known: Known, targets: np.ndarray) -> np.ndarray:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(_TREES, min_samples_leaf=3, random_state=0)
        forest.fit(self._features[known.vehicles], known.zones)
        chances = np.zeros((len(targets), known.zone_count))
        chances[:, forest.classes_] = forest.predict_proba(self._features[targets])
        return chances


@dataclass(frozen=True)
class ByReports:
    """Matches what an observer learnt of a vehicle's reports with the true reports of the known vehicles.

    This is Bayes's rule, if the vehicle drives much as one of them does and the noise is normal.
    """

    observed: np.ndarray  # Each vehicle's mean over the rounds in which it was heard.
    rounds_heard: np.ndarray
    true_reports: np.ndarray  # Each vehicle's mean. Only the known vehicles' rows are read.

    def chances(self, known: Known, targets: np.ndarray) -> np.ndarray:
        templates = self.true_reports[known.vehicles]
        in_zone = np.eye(known.zone_count)[known.zones]
        noise_variance = self._noise_variance(known.vehicles)
        rows = []
        for batch in np.array_split(targets, len(targets) // _VEHICLES_AT_ONCE + 1):
            rounds = self.rounds_heard[batch, None]
            precision = rounds / (noise_variance + _TRIP_VARIANCE * np.maximum(rounds, 1))
            fit = precision * (self.observed[batch] @ templates.T - np.sum(templates**2, axis=1) / 2)
            by_zone = np.exp(fit - fit.max(axis=1, keepdims=True)) @ in_zone
            rows.append(by_zone / by_zone.sum(axis=1, keepdims=True))
        return np.concatenate(rows)

    def _noise_variance(self, known_vehicles: np.ndarray) -> float:
        """Return the variance of the noise on one number of one report."""
        heard = known_vehicles[self.rounds_heard[known_vehicles] > 0]
        if not len(heard):
            return 0.0
        squared_errors = np.mean((self.observed[heard] - self.true_reports[heard]) ** 2, axis=1)
        return float(np.mean(squared_errors * self.rounds_heard[heard]))


@dataclass(frozen=True)
class Together:
    """Joins two attackers by Bayes's rule, as if their evidence were independent."""

    first: Attacker
    second: Attacker

    def chances(self, known: Known, targets: np.ndarray) -> np.ndarray:
        first = self.first.chances(known, targets) + LEAST_CHANCE
        second = self.second.chances(known, targets) + LEAST_CHANCE
        joint = first * second / (known.shares + LEAST_CHANCE)
        return np.asarray(joint / joint.sum(axis=1, keepdims=True))
