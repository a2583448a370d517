"""The attackers. Each learns from labelled evidence, and names an origin for each vehicle of the target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fleetveil.attacks.origin.evidence import Evidence

Guesses = dict[int, int]  # By vehicle. One of which the attacker has seen nothing is left out.


@dataclass(frozen=True)
class Lesson:
    """Evidence, and the origins of those of its vehicles that the attacker knows."""

    evidence: Evidence
    origins: Mapping[int, int]


Attacker = Callable[[Sequence[Lesson], Evidence], Guesses]


def _table(lessons: Sequence[Lesson], average: bool) -> tuple[np.ndarray, np.ndarray]:
    features, labels = [], []
    for lesson in lessons:
        known = lesson.evidence.where(np.isin(lesson.evidence.vehicles, list(lesson.origins)))
        known = known.averaged() if average else known
        features.append(known.features)
        labels += [lesson.origins[vehicle] for vehicle in known.vehicles.tolist()]
    return np.concatenate(features), np.array(labels, dtype=int)


@dataclass(frozen=True)
class Logistic:
    """The paper's: sums each upload's log-probabilities (CPQ eq. L.2), or classifies a vehicle's average."""

    regularisation: float
    average: bool = False

    def __call__(self, lessons: Sequence[Lesson], target: Evidence) -> Guesses:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        features, labels = _table(lessons, self.average)
        if len(set(labels)) < 2 or not target.features.any():
            return {}
        model = make_pipeline(
            StandardScaler(), LogisticRegression(C=self.regularisation, max_iter=500, tol=1e-3)
        )
        model.fit(features, labels)
        target = target.averaged() if self.average else target
        scores = Evidence(
            target.rounds, target.vehicles, np.log(model.predict_proba(target.features) + 1e-300)
        )
        scores = scores.averaged()
        return dict(
            zip(
                scores.vehicles.tolist(), model.classes_[scores.features.argmax(axis=1)].tolist(), strict=True
            )
        )


@dataclass(frozen=True)
class Matching:
    """Ours. It also uses what needs no label: each vehicle's scatter, and that origins are equal in size.

    It whitens the evidence by the scatter within vehicles, averages each vehicle's rows, and assigns
    vehicles to the origins' centroids in equal shares. The vehicles assigned then sharpen the centroids.
    """

    clients: int
    shrinkage: float = 0.3
    passes: int = 3

    def __call__(self, lessons: Sequence[Lesson], target: Evidence) -> Guesses:
        from scipy.optimize import linear_sum_assignment

        known, labels = _table(lessons, average=True)
        origins = np.unique(labels)
        if len(origins) < 2 or not target.features.any():  # As with contacts on the ideal link.
            return {}
        whiten = self._whitening([target, *(lesson.evidence for lesson in lessons)])
        fleet = target.averaged()
        known, points = known @ whiten, fleet.features @ whiten
        everyone = {origin for lesson in lessons for origin in lesson.origins.values()}
        # Vehicles of an origin that the lessons never show must go somewhere too.
        seats = np.repeat(origins, max(-(-self.clients // len(everyone)), -(-len(points) // len(origins))))
        guesses = np.full(len(points), -1)
        for _ in range(self.passes):
            centroids = np.array(
                [known[labels == o].sum(axis=0) + points[guesses == o].sum(axis=0) for o in seats]
            )
            # A vehicle must not vote for the origin that it was last given.
            others = centroids[None] - points[:, None] * (guesses[:, None] == seats)[..., None]
            likeness = np.einsum("vf,vsf->vs", points, others) / np.maximum(
                np.linalg.norm(others, axis=2), 1e-12
            )
            guesses = seats[linear_sum_assignment(likeness, maximize=True)[1]]
        return dict(zip(fleet.vehicles.tolist(), guesses.tolist(), strict=True))

    def _whitening(self, runs: Sequence[Evidence]) -> np.ndarray:
        scatter = np.concatenate([run.scatter_within_vehicles() for run in runs])
        variances, axes = np.linalg.eigh(scatter.T @ scatter)
        return np.asarray(axes / np.sqrt(np.maximum(variances + self.shrinkage * variances.mean(), 1e-12)))


def choose(candidates: Mapping[str, tuple[Attacker, Sequence[Lesson]]]) -> str:
    """The candidate that does best when each shadow run in turn is left out. The target takes no part."""

    def held_out_hits(name: str) -> int:
        attacker, lessons = candidates[name]
        hits = 0
        for at, held_out in enumerate(lessons):
            guesses = attacker([*lessons[:at], *lessons[at + 1 :]], held_out.evidence)
            hits += sum(held_out.origins[vehicle] == guess for vehicle, guess in guesses.items())
        return hits

    return max(candidates, key=held_out_hits) if len(candidates) > 1 else next(iter(candidates))
