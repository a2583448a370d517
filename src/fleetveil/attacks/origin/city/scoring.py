"""Tells the attackers the zones of half the fleet, and scores their guesses for the other half."""

import numpy as np

from fleetveil.attacks.attack import AttackerScores, Recording, Scores
from fleetveil.attacks.origin.city import observers, zones
from fleetveil.attacks.origin.city.attackers import Attacker, ByContacts, Known, Together
from fleetveil.streams import stream

CONTACTS = "known_contacts"


def run(target: Recording, zone_count: int) -> Scores:
    """Return every attacker's scores. The headline is the strongest attacker's."""
    view = target.view
    assert view.roads is not None
    true_zones = zones.of_origins(view.roads, target.origins, zone_count)
    shuffled_zones = stream(target.seed, "shuffled zones").permutation(true_zones)
    halves = random_halves(target)

    by_contacts = ByContacts(view)
    by_reports = observers.attackers(view, target.true_reports) if target.true_reports else {}
    attackers: dict[str, Attacker] = {CONTACTS: by_contacts, **by_reports}
    if by_reports:
        attackers["combined"] = Together(by_contacts, next(iter(by_reports.values())))

    scores = {}
    for name, attacker in attackers.items():
        hits = _hits(attacker, true_zones, halves)
        scores[name] = AttackerScores(
            accuracy=float(hits.mean()),
            shuffled_accuracy=float(_hits(attacker, shuffled_zones, halves).mean()),
            accuracy_by_vehicle=hits.tolist(),
        )
    strongest = max(scores, key=lambda name: scores[name]["accuracy"])
    return {
        "accuracy": scores[strongest]["accuracy"],
        "shuffled_accuracy": scores[strongest]["shuffled_accuracy"],
        "strongest": strongest,
        "reports_accuracy": max((scores[name]["accuracy"] for name in by_reports), default=None),
        "chance": np.bincount(true_zones).max() / view.clients,  # Of always naming the fullest zone.
        "attackers": scores,
    }


def random_halves(target: Recording) -> list[np.ndarray]:
    """Return the two halves of the fleet. An attacker learns from one, and is scored on the other."""
    return np.array_split(stream(target.seed, "known half").permutation(target.view.clients), 2)


def _hits(attacker: Attacker, true_zones: np.ndarray, halves: list[np.ndarray]) -> np.ndarray:
    """Return 1 for each vehicle whose zone is guessed from the other half's, and otherwise 0."""
    hits = np.zeros(len(true_zones), dtype=int)
    for known, targets in (halves, halves[::-1]):
        chances = attacker.chances(Known(known, true_zones[known], true_zones.max() + 1), targets)
        hits[targets] = chances.argmax(axis=1) == true_zones[targets]
    return hits
