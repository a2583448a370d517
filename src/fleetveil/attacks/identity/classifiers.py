"""The identity paper's five attackers (its section III-B). Nothing here sees an evaluation round's labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

NAMES = ("random", "majority", "logistic", "forest", "mlp")
_TREES, _FOREST_BYTES = 100, 3e8


class Projection:
    """Unit length, z-scores and PCA, all fitted on collected uploads only."""

    def __init__(self, updates: np.ndarray, components: int) -> None:
        rows = _unit(updates)
        self._mean, spread = rows.mean(axis=0), rows.std(axis=0)
        self._spread = np.where(spread > 1e-12, spread, np.inf)
        rows -= self._mean
        rows /= self._spread
        # Through the smaller of the two Gram matrices, since a row may have millions of parameters.
        wide = len(rows) < rows.shape[1]
        variances, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows).astype(float))
        top = np.argsort(-variances)[
            : max(min(components, int((variances > 1e-5 * variances.max()).sum())), 1)
        ]
        axes = vectors[:, top].astype(np.float32)
        self._axes = (
            rows.T @ (axes / np.sqrt(np.maximum(variances[top], 1e-30)).astype(np.float32)) if wide else axes
        )

    def __call__(self, updates: np.ndarray) -> np.ndarray:
        return np.asarray(((_unit(updates) - self._mean) / self._spread) @ self._axes, dtype=float)


def _unit(updates: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", updates, updates, dtype=float))
    return np.asarray(updates / norms[:, None].astype(np.float32))


def fit(name: str, features: np.ndarray, labels: np.ndarray, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier

    classes = len(np.unique(labels))
    # Each node stores a figure for each class, which for 1,000 clients would take gigabytes.
    leaves = max(int(_FOREST_BYTES / (16 * _TREES * classes)), 2)
    models: dict[str, Any] = {
        "random": DummyClassifier(strategy="uniform", random_state=np.random.RandomState(seed)),
        "majority": DummyClassifier(strategy="most_frequent"),
        "logistic": LogisticRegression(C=1.0, max_iter=300),
        "forest": RandomForestClassifier(
            _TREES, max_leaf_nodes=leaves if leaves < len(labels) else None, random_state=seed
        ),
        "mlp": MLPClassifier(
            (256, 128), max_iter=max(min(200, 100_000 // len(labels)), 20), random_state=seed
        ),
    }
    return models[name if classes > 1 else "majority"].fit(features, labels).predict
