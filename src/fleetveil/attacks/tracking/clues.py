"""What a single sighting says of its vehicle's origin, as classifiers learn it from the shadow runs.

A clue is, for each round, slot and origin, ln P(sighting | origin) up to a constant.
A slot without evidence has zeros.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from fleetveil.attacks.origin import templates
from fleetveil.attacks.origin.attackers import Lesson
from fleetveil.attacks.origin.city.attackers import LEAST_CHANCE
from fleetveil.attacks.origin.evidence import Evidence
from fleetveil.attacks.tracking.lessons import ShadowRun
from fleetveil.attacks.tracking.sightings import CONTACTS, PAYLOADS, Sightings
from fleetveil.attacks.view import View

_TREES = 60
_LEAF_SIZES = [3, 12, 50, 200]
_REGULARISATIONS = [1e-4, 1e-3, 1e-2, 1e-1]
_FOLDS = 2


class ClueReader:
    """A classifier for one kind of evidence. It chooses its setting on rows that it leaves out."""

    def __init__(self, kind: str, shadows: Sequence[ShadowRun], origin_count: int) -> None:
        self._kind = kind
        self._shape = (*shadows[0].holders.shape, origin_count)
        lessons = [shadow.lesson(kind) for shadow in shadows]
        features = np.concatenate([self._features(lesson.evidence) for lesson in lessons])
        origins = np.array(
            [lesson.origins[vehicle] for lesson in lessons for vehicle in lesson.evidence.vehicles.tolist()]
        )
        left_out_together = _left_out_together(shadows, lessons)
        self._model = None
        # For each shadow run, its clues by vehicle, from a classifier that has not learnt those rows.
        self.of_shadows = [np.zeros(self._shape) for _ in shadows]
        if len(set(origins)) < 2 or len(set(left_out_together)) < _FOLDS:
            return
        self._classes, counts = np.unique(origins, return_counts=True)
        self._shares = counts / len(origins)
        folds = list(GroupKFold(_FOLDS).split(features, origins, left_out_together))
        if any(len(set(origins[taught])) < 2 for taught, _ in folds):
            return
        self._model = self._search(folds).fit(features, origins).best_estimator_
        chances = cross_val_predict(self._model, features, origins, cv=folds, method="predict_proba")
        ends = np.cumsum([len(lesson.evidence.vehicles) for lesson in lessons])
        self.of_shadows = [
            self._clues(lesson.evidence, own_chances)
            for lesson, own_chances in zip(lessons, np.split(chances, ends[:-1]), strict=True)
        ]

    def read(self, sightings: Sightings) -> np.ndarray:
        """Return the clue of every slot."""
        seen = sightings.origin_evidence[self._kind]
        if self._model is None or not len(seen.vehicles):
            return np.zeros(self._shape)
        return self._clues(seen, self._model.predict_proba(self._features(seen)))

    def _clues(self, seen: Evidence, chances: np.ndarray) -> np.ndarray:
        """Return the clues that these chances of the origins give, by Bayes's rule."""
        clues = np.zeros(self._shape)
        ratios = (chances + LEAST_CHANCE) / (self._shares + LEAST_CHANCE)
        clues[seen.rounds[:, None] - 1, seen.vehicles[:, None], self._classes] = np.log(ratios)
        return clues

    def _features(self, seen: Evidence) -> np.ndarray:
        # Routes change as the fleet learns, and with them what a contact means.
        return np.column_stack([seen.features, seen.rounds]) if self._kind == CONTACTS else seen.features

    def _search(self, folds: Sequence[tuple[np.ndarray, np.ndarray]]) -> GridSearchCV:
        search = partial(GridSearchCV, scoring="neg_log_loss", cv=folds)
        if self._kind != PAYLOADS:
            forest = RandomForestClassifier(_TREES, max_features=0.5, random_state=0)
            return search(forest, {"min_samples_leaf": _LEAF_SIZES})
        regression = LogisticRegression(max_iter=300, tol=1e-3)
        scaled = Pipeline([("scale", StandardScaler()), ("regression", regression)])
        return search(scaled, {"regression__C": _REGULARISATIONS})


def _left_out_together(shadows: Sequence[ShadowRun], lessons: Sequence[Lesson]) -> np.ndarray:
    """Return for each row its run, or its vehicle if there is one run or all runs have the same commuters.

    The target is another run with other vehicles, and a setting must carry over to those.
    """
    have_own_vehicles = len(shadows[0].known) == len(shadows[0].origins)
    if len(shadows) > 1 and have_own_vehicles:
        return np.repeat(np.arange(len(lessons)), [len(lesson.evidence.vehicles) for lesson in lessons])
    return np.concatenate([lesson.evidence.vehicles for lesson in lessons])


def from_own_fleet(view: View, rounds: Collection[int], origin_count: int) -> np.ndarray:
    """Return the clues from comparing the uploads with the updates of vehicles that the attacker trains."""
    own = templates.train_in(view, rounds)
    clues = np.zeros((view.rounds, view.clients, origin_count))
    for comparison in own.comparisons:
        fits = comparison.log_likelihoods(np.array(own.origins))
        clues[comparison.round - 1, list(comparison.senders)] = fits - fits.max(axis=1, keepdims=True)
    return clues
