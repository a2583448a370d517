"""The known-origin attack of CPQ Appendix L: which edge does a vehicle start from?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.attacks.attack import ATTACKS, Attack, Truth, View
from fleetveil.errors import InputError
from fleetveil.streams import stream
from fleetveil.tasks.routing import Routing
from fleetveil.tasks.routing.network import q_values
from fleetveil.tasks.routing.observation import Observer


@dataclass(frozen=True)
class Evidence:
    """A row for each upload that the RSU verified."""

    vehicles: np.ndarray
    features: np.ndarray


def probe_evidence(view: View) -> Evidence:
    """How each upload changes the Q-values at fixed probe states (CPQ eq. L.1)."""
    assert isinstance(view.task, Routing)
    network = view.task.network(view.roads)
    probes = Observer(view.roads, view.destination, view.task.position_scale).probes()
    vehicles: list[int] = []
    features = []
    for logged in view.log:
        if estimate := logged.decode(view.mechanism, view.rounds):
            before = q_values(network.layers(logged.model), probes)
            vehicles += estimate.senders
            features += [
                q_values(network.layers(logged.model + u), probes) - before for u in estimate.updates
            ]
    table = np.array(features, dtype=np.float64).reshape(len(vehicles), len(probes) * network.widths[-1])
    return Evidence(np.array(vehicles, dtype=int), np.nan_to_num(table, posinf=0, neginf=0))


def guess_origins(
    evidence: Evidence,
    known: Mapping[int, int],
    clients: int,
    regularisation: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """The attacker: learns on the known vehicles' uploads, and sums log-probabilities (CPQ eq. L.2)."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    guesses = rng.choice(sorted(set(known.values())), size=clients)  # Stays for a vehicle never heard.
    labelled = np.isin(evidence.vehicles, list(known))
    labels = [known[vehicle] for vehicle in evidence.vehicles[labelled].tolist()]
    if len(set(labels)) < 2:
        return guesses
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=regularisation, max_iter=2000))
    classifier.fit(evidence.features[labelled], labels)
    scores = np.zeros((clients, len(classifier.classes_)))
    np.add.at(scores, evidence.vehicles, np.log(classifier.predict_proba(evidence.features) + 1e-300))
    heard = np.unique(evidence.vehicles)
    guesses[heard] = classifier.classes_[scores[heard].argmax(axis=1)]
    return guesses


@ATTACKS.register
class KnownOrigin(Attack):
    """The RSU knows the origin of one vehicle from each origin, and infers the others'."""

    name = "origin"
    revision = 1
    needs: ClassVar = {
        "single_updates": "a mechanism whose uploads the RSU can read one by one",
        "q_network": "the routing task",
    }

    regularisation: float = Field(default=0.1, gt=0)
    """C of the logistic regression."""
    selections: int = Field(default=5, ge=1)
    """Random choices of the known vehicles, over which accuracy is averaged."""
    shuffles: int = Field(default=5, ge=1)
    """Permutations of the origins for the control."""

    def check(self, clients: int, origins: int) -> None:
        if not 2 <= origins < clients:
            raise InputError(
                "attack=origin needs two or more scenario.origins, and more federation.clients than origins. "
                "Change those, or set attack=none."
            )

    def run(self, view: View, truth: Truth) -> dict[str, Any]:
        evidence, origins = probe_evidence(view), np.array(truth.origins)
        rng = stream(truth.seed, "origin attack")
        accuracies = self._score(evidence, origins, rng)
        controls = [
            np.mean(self._score(evidence, rng.permutation(origins), rng)) for _ in range(self.shuffles)
        ]
        return {
            "accuracy": float(np.mean(accuracies)),
            "shuffled_accuracy": float(np.mean(controls)),
            "chance": 1 / len(set(truth.origins)),
            "accuracy_by_selection": accuracies,
            "uploads_observed": len(evidence.vehicles),
        }

    def _score(self, evidence: Evidence, origins: np.ndarray, rng: np.random.Generator) -> list[float]:
        accuracies = []
        for _ in range(self.selections):
            known = {int(rng.choice(np.flatnonzero(origins == o))): int(o) for o in np.unique(origins)}
            guesses = guess_origins(evidence, known, len(origins), self.regularisation, rng)
            accuracies.append(float(np.mean(np.delete(guesses == origins, list(known)))))
        return accuracies
