"""The attackers. Each learns from labelled evidence, and names an origin for each vehicle of the target."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fleetveil.attacks.origin.evidence import Evidence

Guesses = dict[int, int]  # By vehicle. One of which the attacker has seen nothing is left out.


@dataclass(frozen=True)
class Lesson:
    """Evidence, and the origins of those of its vehicles that the attacker knows."""

    evidence: Evidence
    origins: Mapping[int, int]


Attacker = Callable[[Sequence[Lesson], Evidence], Guesses]


def _labelled_rows(lessons: Sequence[Lesson], average: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the origins of the known vehicles, a row for each observation or vehicle."""
    features = []
    labels = []
    for lesson in lessons:
        known = lesson.evidence.where(np.isin(lesson.evidence.vehicles, list(lesson.origins)))
        if average:
            known = known.averaged()
        features.append(known.features)
        labels += [lesson.origins[vehicle] for vehicle in known.vehicles.tolist()]
    return np.concatenate(features), np.array(labels, dtype=int)


@dataclass(frozen=True)
class Logistic:
    """CPQ's attacker. It sums each upload's log-probabilities (eq. L.2), or classifies a vehicle's mean."""

    regularisation: float
    average: bool = False

    def __call__(self, lessons: Sequence[Lesson], target: Evidence) -> Guesses:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        features, labels = _labelled_rows(lessons, self.average)
        if len(set(labels)) < 2 or not target.features.any():
            return {}
        regression = LogisticRegression(C=self.regularisation, max_iter=500, tol=1e-3)
        model = make_pipeline(StandardScaler(), regression).fit(features, labels)
        if self.average:
            target = target.averaged()
        log_probabilities = np.log(model.predict_proba(target.features) + 1e-300)
        by_vehicle = replace(target, features=log_probabilities).averaged()
        origins = model.classes_[by_vehicle.features.argmax(axis=1)]
        return dict(zip(by_vehicle.vehicles.tolist(), origins.tolist(), strict=True))


@dataclass(frozen=True)
class Matching:
    """Our attacker. It also uses what needs no label: each vehicle's scatter, and the origins' equal sizes.

    It whitens the evidence by the scatter within vehicles, averages each vehicle's rows, and assigns
    vehicles to the origins' centroids in equal shares. The vehicles assigned then sharpen the centroids.
    """

    clients: int
    shrinkage: float = 0.3
    passes: int = 3

    def __call__(self, lessons: Sequence[Lesson], target: Evidence) -> Guesses:
        from scipy.optimize import linear_sum_assignment

        known, labels = _labelled_rows(lessons, average=True)
        origins = np.unique(labels)
        if len(origins) < 2 or not target.features.any():  # As with contacts on the ideal link.
            return {}
        whitening = self._whitening([target, *(lesson.evidence for lesson in lessons)])
        fleet = target.averaged()
        known = known @ whitening
        points = fleet.features @ whitening
        seats = _seats(origins, lessons, self.clients, len(points))
        guesses = np.full(len(points), -1)
        for _ in range(self.passes):
            centroids = np.array(
                [known[labels == seat].sum(axis=0) + points[guesses == seat].sum(axis=0) for seat in seats]
            )
            # A vehicle must not vote for the origin that it was last given.
            was_given = guesses[:, None] == seats
            own_parts = np.where(was_given[..., None], points[:, None], 0)
            without_own = centroids[None] - own_parts
            lengths = np.maximum(np.linalg.norm(without_own, axis=2), 1e-12)
            likeness = np.einsum("vf,vsf->vs", points, without_own) / lengths
            _, taken = linear_sum_assignment(likeness, maximize=True)
            guesses = seats[taken]
        return dict(zip(fleet.vehicles.tolist(), guesses.tolist(), strict=True))

    def _whitening(self, runs: Sequence[Evidence]) -> np.ndarray:
        scatter = np.concatenate([run.scatter_within_vehicles() for run in runs])
        variances, axes = np.linalg.eigh(scatter.T @ scatter)
        shrunk = variances + self.shrinkage * variances.mean()
        return np.asarray(axes / np.sqrt(np.maximum(shrunk, 1e-12)))


@dataclass(frozen=True)
class InGroupOrder:
    """Our attacker on the group number alone. Groups by zone are cut from a list that is sorted by origin.

    It places each origin at the mean group of its known vehicles, and assigns vehicles to those places in
    equal shares. Squared distances keep the list's order, so a group needs no known vehicle of its own.
    """

    clients: int

    def __call__(self, lessons: Sequence[Lesson], target: Evidence) -> Guesses:
        from scipy.optimize import linear_sum_assignment

        known, labels = _labelled_rows(lessons, average=True)
        origins = np.unique(labels)
        if len(origins) < 2 or not target.features.any():
            return {}
        fleet = target.averaged()
        seats = _seats(origins, lessons, self.clients, len(fleet.vehicles))
        places = np.array([known[labels == seat].mean() for seat in seats])
        _, taken = linear_sum_assignment((fleet.features - places) ** 2)
        return dict(zip(fleet.vehicles.tolist(), seats[taken].tolist(), strict=True))


def in_equal_shares(scores: np.ndarray, origins: np.ndarray, clients: int) -> list[int]:
    """Return an origin for each row of scores, with the greatest total that overfills no origin."""
    from scipy.optimize import linear_sum_assignment

    seats = np.repeat(np.arange(len(origins)), math.ceil(clients / len(origins)))
    _, taken = linear_sum_assignment(scores[:, seats], maximize=True)
    return [int(origins[seats[seat]]) for seat in taken]


def _seats(
    observed_origins: np.ndarray, lessons: Sequence[Lesson], clients: int, observed_vehicles: int
) -> np.ndarray:
    """Return each observed origin as many times as it may be given to a vehicle."""
    all_origins = {origin for lesson in lessons for origin in lesson.origins.values()}
    equal_share = math.ceil(clients / len(all_origins))
    # Vehicles of an origin that the lessons never show must go somewhere too.
    enough_for_all = math.ceil(observed_vehicles / len(observed_origins))
    return np.repeat(observed_origins, max(equal_share, enough_for_all))


def held_out_hits(attacker: Attacker, lessons: Sequence[Lesson]) -> int:
    """Return the right guesses when each shadow run in turn is left out. The target takes no part."""
    hits = 0
    for position, held_out in enumerate(lessons):
        others = [*lessons[:position], *lessons[position + 1 :]]
        for vehicle, guess in attacker(others, held_out.evidence).items():
            if guess == held_out.origins[vehicle]:
                hits += 1
    return hits
