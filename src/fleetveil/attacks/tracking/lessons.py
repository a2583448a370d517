"""A shadow run as the attacker knows it."""

from dataclasses import dataclass

import numpy as np

from fleetveil.attacks.origin.attackers import Lesson
from fleetveil.attacks.tracking.sightings import Sightings, in_other_slots


@dataclass(frozen=True)
class ShadowRun:
    sightings: Sightings
    holders: np.ndarray  # A table of the vehicle behind each slot.
    origins: np.ndarray  # By vehicle, numbered from 0.
    # The vehicles that it may learn from. A city has the same commuters in every run, so those leave out
    # the ones that the attacker is scored on.
    known: np.ndarray

    def lesson(self, kind: str) -> Lesson:
        """Return one kind of evidence of the known vehicles, with their origins."""
        by_vehicle = in_other_slots(self.sightings.origin_evidence[kind], self.holders)
        origins = {int(vehicle): int(self.origins[vehicle]) for vehicle in self.known}
        return Lesson(by_vehicle.where(np.isin(by_vehicle.vehicles, self.known)), origins)

    @property
    def known_slots(self) -> np.ndarray:
        """A row for each round, with the slot of each known vehicle."""
        return np.argsort(self.holders, axis=1)[:, self.known]
