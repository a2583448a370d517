"""What the classification tasks share: a partition, and one of two learners."""

import math
from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.tasks.data.samples import Samples
from fleetveil.tasks.supervised import partitions
from fleetveil.tasks.supervised.metrics import SUPERVISED_METRICS
from fleetveil.tasks.task import Fleet, Task, World
from fleetveil.traffic.roads import Roads


class Supervised(Task):
    classes: ClassVar[int | None] = None  # Unless the data decides.
    usual_rows: ClassVar[int]  # For the estimate of time.
    declared_metrics = SUPERVISED_METRICS

    data: str | None = None
    """The data's path. Default: its copy in the folder `FLEETVEIL_DATA`, or else a download."""
    partition: str = "dirichlet"
    alpha: float = Field(default=0.3, ge=1e-3)
    """Dirichlet concentration of the `dirichlet` and `quantity` partitions. Less is more skewed."""
    classes_per_client: int = Field(default=2, ge=1)
    """For the `pathological` partition."""
    feature_noise: float = Field(default=1.0, ge=0)
    """For the `feature` partition: client i of N adds Gaussian noise of i/N times this to its features."""

    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Features and classes."""

    def key(self) -> dict[str, Any]:
        """A setting of another partition changes nothing."""
        used = {
            "dirichlet": "alpha",
            "quantity": "alpha",
            "pathological": "classes_per_client",
            "feature": "feature_noise",
        }
        unused = {*used.values()} - {used.get(self.partition)}
        return {name: value for name, value in super().key().items() if name not in unused}

    def share(
        self, train: Samples, clients: int, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each client's features and labels."""
        match self.partition:
            case "dirichlet":
                shares = partitions.label_skew(train.labels, clients, self.alpha, rng)
            case "pathological":
                shares = partitions.pathological(train.labels, clients, self.classes_per_client, rng)
            case "quantity":
                shares = partitions.quantity_skew(len(train.labels), clients, self.alpha, rng)
            case "iid" | "feature":
                shares = partitions.iid(len(train.labels), clients, rng)
            case _:
                shares = partitions.by_owner(train.owners, clients)
        own = [(train.features[rows], train.labels[rows]) for rows in partitions.none_empty(shares)]
        if self.partition == "feature":
            for at, (features, _) in enumerate(own, start=1):
                features += (
                    self.feature_noise * at / clients * rng.standard_normal(features.shape, np.float32)
                )
        return own


class Perceptron(Supervised):
    """Local epochs of SGD on an MLP, averaged by sample count. The defaults are the identity paper's."""

    hidden: list[Annotated[int, Field(ge=1)]] = [256, 128]  # noqa: RUF012
    """Widths of the hidden layers, each with LayerNorm, ReLU and dropout."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """After each hidden layer."""
    epochs: int = Field(default=5, ge=1)
    """Local epochs a round."""
    batch: int = Field(default=32, ge=1)
    """Rows a step."""
    learning_rate: float = Field(default=0.01, gt=0)
    """Of local SGD."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """Of local SGD. It starts from rest in each round."""

    def tensor_shapes(self, features: int, classes: int) -> list[tuple[int, ...]]:
        """In the flat model's order: a layer's weights and biases, then LayerNorm's gains and shifts."""
        layers = pairwise([features, *self.hidden, classes])
        return [shape for inputs, outputs in layers for shape in [(outputs, inputs), *[(outputs,)] * 3]][:-2]

    def blocks(self, roads: Roads | None) -> list[int]:
        return [math.prod(shape) for shape in self.tensor_shapes(*self.shape())]

    def parameters(self, roads: Roads | None) -> int:
        return sum(self.blocks(roads))

    def round_s(self, clients: int, parameters: int) -> float:
        steps = self.epochs * (self.usual_rows / self.batch + clients)
        return steps * (2e-4 + 8e-11 * parameters * self.batch)

    def open(self, world: World) -> Fleet:
        from fleetveil.tasks.supervised.perceptron import PerceptronFleet

        return PerceptronFleet(self, world)


class Softmax(Supervised):
    """FedSGD on logistic regression: an update is minus the gradient of the client's mean loss."""

    usual_strategy = "fedavgm"

    def parameters(self, roads: Roads | None) -> int:
        features, classes = self.shape()
        return (features + 1) * classes

    def round_s(self, clients: int, parameters: int) -> float:
        return 3e-5 * parameters

    def open(self, world: World) -> Fleet:
        from fleetveil.tasks.supervised.softmax import SoftmaxFleet

        return SoftmaxFleet(self, world)
