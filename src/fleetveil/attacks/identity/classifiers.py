"""The identity study's five attackers (its section III-B). Nothing here sees an evaluation round's labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

NAMES = ("random", "majority", "logistic", "forest", "mlp")
Classifier = Callable[[np.ndarray], np.ndarray]  # It gives a label for each row.

_TREES = 100
_MOST_FOREST_BYTES = 3e8
_LEAF_BYTES_PER_CLASS = 16  # A tree has two nodes for each leaf, and each stores a float64 for each class.
_MLP_ROWS_SEEN = 100_000  # Over all its epochs.


class Projection:
    """Unit length, z-scores and PCA, all fitted on collected uploads only."""

    def __init__(self, updates: np.ndarray, components: int) -> None:
        rows = _at_unit_length(updates)
        self._mean = rows.mean(axis=0)
        spread = rows.std(axis=0)
        self._spread = np.where(spread > 1e-12, spread, np.inf)
        rows -= self._mean
        rows /= self._spread
        self._axes = _principal_axes(rows, components)

    def __call__(self, updates: np.ndarray) -> np.ndarray:
        z_scores = (_at_unit_length(updates) - self._mean) / self._spread
        return np.asarray(z_scores @ self._axes, dtype=float)


def _at_unit_length(updates: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", updates, updates, dtype=float))
    return np.asarray(updates / norms[:, None].astype(np.float32))


def _principal_axes(rows: np.ndarray, most_axes: int) -> np.ndarray:
    """Return the axes as columns.

    They come from the smaller of the two Gram matrices, since a row may have millions of parameters.
    """
    is_wide = len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_wide else rows.T @ rows
    variances, vectors = np.linalg.eigh(gram.astype(float))
    rank = int(np.count_nonzero(variances > 1e-5 * variances.max()))
    count = max(min(most_axes, rank), 1)
    largest = np.argsort(-variances)[:count]
    axes = vectors[:, largest].astype(np.float32)
    if not is_wide:
        return axes
    singular_values = np.sqrt(np.maximum(variances[largest], 1e-30)).astype(np.float32)
    return np.asarray(rows.T @ (axes / singular_values))


def fit(name: str, features: np.ndarray, labels: np.ndarray, seed: int) -> Classifier:
    """Return the classifier of that name, trained. With a single label, each is the majority's."""
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    classes = len(np.unique(labels))
    # Without a limit, the forest for 1,000 clients would take gigabytes.
    most_leaves = max(int(_MOST_FOREST_BYTES / (_LEAF_BYTES_PER_CLASS * _TREES * classes)), 2)
    leaf_limit = most_leaves if most_leaves < len(labels) else None
    epochs = int(np.clip(_MLP_ROWS_SEEN // len(labels), 20, 200))
    models: dict[str, Any] = {
        "random": DummyClassifier(strategy="uniform", random_state=np.random.RandomState(seed)),
        "majority": DummyClassifier(strategy="most_frequent"),
        "logistic": LogisticRegression(C=1.0, max_iter=300),
        "forest": RandomForestClassifier(_TREES, max_leaf_nodes=leaf_limit, random_state=seed),
        "mlp": MLPClassifier((256, 128), max_iter=epochs, random_state=seed),
    }
    model = models[name] if classes > 1 else models["majority"]
    return model.fit(features, labels).predict
