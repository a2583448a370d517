"""What the two supervised fleets share: the clients' data, and evaluation."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from fleetveil.streams import stream
from fleetveil.tasks.data.samples import TEST, TRAIN, VALIDATION, Samples
from fleetveil.tasks.supervised.settings import Supervised
from fleetveil.tasks.task import Fleet, World


class SupervisedFleet(Fleet):
    """A client keeps nothing between rounds, and uploads only what it learned from the round's model.

    So the training of one that missed the model would be thrown away, and is not computed.
    """

    def __init__(self, task: Supervised, world: World) -> None:
        assert world.data is not None
        samples = Samples.load(world.data)
        self.features, self.classes = samples.features.shape[1], task.classes or samples.classes
        self.local = task.share(samples.part(TRAIN), world.clients, stream(world.seed, "partition"))
        self._validation, self._test = samples.part(VALIDATION), samples.part(TEST)
        self._adopted: list[int] = []

    @abstractmethod
    def learn(self, client: int, round_: int) -> float:
        """Moves the client's model, and returns its mean loss."""

    @abstractmethod
    def logits(self, model: np.ndarray, features: np.ndarray) -> np.ndarray: ...

    def adopt(self, client: int, model: np.ndarray) -> None:
        self.models[client] = model
        self._adopted.append(client)

    def train(self, round_: int) -> dict[str, float]:
        clients, self._adopted = self._adopted, []
        with np.errstate(all="ignore"):  # The loop counts an update that diverged.
            return {"training_loss": float(np.mean([self.learn(c, round_) for c in clients] or np.nan))}

    def evaluate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        return self._score(models, self._test)

    def validate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        figures = self._score(models, self._validation)
        return {**figures, "score": figures["accuracy"]}

    @np.errstate(all="ignore")
    def _score(self, models: Sequence[np.ndarray], on: Samples) -> dict[str, float]:
        users, distinct = Counter(map(id, models)), {id(model): model for model in models}
        logits = np.array([self.logits(model, on.features) for model in distinct.values()])
        hits = np.average(
            logits.argmax(axis=2) == on.labels, axis=0, weights=[users[key] for key in distinct]
        )
        recalls = [hits[on.labels == label].mean() for label in np.unique(on.labels)]
        figures = {"accuracy": float(hits.mean()), "balanced_accuracy": float(np.mean(recalls))}
        if len(distinct) > 1:
            votes = softmax(logits).sum(axis=0)
            figures["ensemble_accuracy"] = float(np.mean(votes.argmax(axis=1) == on.labels))
        return figures

    def state(self) -> dict[str, np.ndarray]:
        return {}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        pass


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))
