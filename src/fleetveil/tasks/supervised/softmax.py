"""Multinomial logistic regression under FedSGD (PSA section IX-D).

Every client counts alike, as in its sum.
"""

import numpy as np

from fleetveil.tasks.supervised.fleet import SupervisedFleet
from fleetveil.tasks.supervised.settings import Softmax
from fleetveil.tasks.task import World


class SoftmaxFleet(SupervisedFleet):
    """The model is a (classes, features + 1) matrix, biases last."""

    def __init__(self, task: Softmax, world: World) -> None:
        super().__init__(task, world)
        self.initial_model = np.zeros((self.features + 1) * self.classes, dtype=np.float32)
        self.models = np.tile(self.initial_model, (world.clients, 1))
        ones = np.eye(self.classes, dtype=np.float32)
        # Samples run along the rows' ends, where NumPy is quickest.
        self._local = [(np.insert(x, self.features, 1, axis=1), ones[:, y].copy()) for x, y in self.local]

    def learn(self, client: int, round_: int) -> float:
        weights, (inputs, truth) = self.models[client].reshape(self.classes, -1), self._local[client]
        logits = weights @ inputs.T
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        weights -= ((odds / totals - truth) / len(inputs)) @ inputs
        return float(np.log(totals).sum() - np.vdot(logits, truth)) / len(inputs)

    def logits(self, model: np.ndarray, features: np.ndarray) -> np.ndarray:
        weights = model.reshape(self.classes, -1)
        return np.asarray(features @ weights[:, :-1].T + weights[:, -1])
