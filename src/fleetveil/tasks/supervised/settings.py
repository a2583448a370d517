"""What the classification tasks share: a partition, and one of two learners."""

import math
from abc import abstractmethod
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.registry import KeyValues
from fleetveil.streams import stream
from fleetveil.tasks.data.samples import TEST, TRAIN, VALIDATION, Samples
from fleetveil.tasks.predictor import Layer, Predictor
from fleetveil.tasks.supervised import partitions
from fleetveil.tasks.supervised.fleet import ClientData, FleetData
from fleetveil.tasks.supervised.metrics import SUPERVISED_METRICS
from fleetveil.tasks.supervised.softmax import SoftmaxFleet
from fleetveil.tasks.task import Fleet, Task, Trained, World
from fleetveil.traffic.roads import Roads

_PARTITION_SETTINGS = {
    "dirichlet": "alpha",
    "quantity": "alpha",
    "pathological": "classes_per_client",
    "feature": "feature_noise",
}
_OUTPUT_LAYERS = (Layer("output", "linear"), Layer("softmax", "softmax"))


class Supervised(Task):
    """A supervised task classifies the rows that its data stage stored as `Samples`."""

    classes: ClassVar[int | None] = None  # Unless the data decides.
    usual_rows: ClassVar[int]  # For the estimate of time.
    declared_metrics = SUPERVISED_METRICS

    data: str | None = None
    """The data set is read from this archive or folder. With `null`, it is the copy in `FLEETVEIL_DATA`, or
    else a download."""
    partition: str = "dirichlet"
    alpha: float = Field(default=0.3, ge=1e-3)
    """The `dirichlet` and `quantity` partitions draw the clients' shares with this concentration α. A smaller
    α makes the clients differ more."""
    classes_per_client: int = Field(default=2, ge=1)
    """Under the `pathological` partition, each client holds this many classes."""
    feature_noise: float = Field(default=1.0, ge=0)
    """Under the `feature` partition, client i of N adds Gaussian noise to its features, with a standard
    deviation of i/N times this."""

    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Return the number of features and the number of classes."""

    def key(self) -> KeyValues:
        """Return the key without the settings of other partitions, which change nothing."""
        unused = set(_PARTITION_SETTINGS.values()) - {_PARTITION_SETTINGS.get(self.partition)}
        return {name: value for name, value in super().key().items() if name not in unused}

    def share(self, train: Samples, clients: int, rng: np.random.Generator) -> list[ClientData]:
        """Return each client's training rows."""
        match self.partition:
            case "dirichlet":
                shares = partitions.label_skew(train.labels, clients, self.alpha, rng)
            case "pathological":
                shares = partitions.pathological(train.labels, clients, self.classes_per_client, rng)
            case "quantity":
                shares = partitions.quantity_skew(len(train.labels), clients, self.alpha, rng)
            case "iid" | "feature":
                shares = partitions.iid(len(train.labels), clients, rng)
            case _:  # The data's own subjects or clients.
                shares = partitions.by_owner(train.owners, clients)
        shares = partitions.none_empty(shares)
        local = [ClientData(train.features[rows], train.labels[rows]) for rows in shares]
        if self.partition == "feature":
            for number, (features, _) in enumerate(local, start=1):
                noise_std = self.feature_noise * number / clients
                features += noise_std * rng.standard_normal(features.shape, np.float32)
        return local

    def fleet_data(self, world: World) -> FleetData:
        """Load the prepared samples, and share out the training rows."""
        assert world.data is not None
        samples = Samples.load(world.data)
        return FleetData(
            local=self.share(samples.part(TRAIN), world.clients, stream(world.seed, "partition")),
            validation=samples.part(VALIDATION),
            test=samples.part(TEST),
            features=samples.features.shape[1],
            classes=self.classes or samples.classes,
        )


class Perceptron(Supervised):
    """Clients train an MLP by SGD and are weighed by sample count. The defaults are the identity study's."""

    hidden: list[Annotated[int, Field(ge=1)]] = [256, 128]  # noqa: RUF012
    """The MLP's hidden layers have these widths. Each has LayerNorm, ReLU and dropout."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """Dropout silences each unit of a hidden layer with this probability."""
    epochs: int = Field(default=5, ge=1)
    """In each round, a client makes this many passes over its own rows."""
    batch: int = Field(default=32, ge=1)
    """Each step of a client's SGD takes this many rows."""
    learning_rate: float = Field(default=0.01, gt=0)
    """A client's SGD has this learning rate."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """A client's SGD has this momentum, and starts from rest in each round."""

    def tensor_shapes(self, features: int, classes: int) -> list[tuple[int, ...]]:
        """Return the shapes of the model's tensors, in the order of the flat model."""
        widths = [features, *self.hidden]
        shapes: list[tuple[int, ...]] = []
        for inputs, outputs in pairwise(widths):
            # The weights and biases, and then LayerNorm's gains and shifts.
            shapes += [(outputs, inputs), (outputs,), (outputs,), (outputs,)]
        return [*shapes, (classes, widths[-1]), (classes,)]

    def blocks(self, roads: Roads | None) -> list[int]:
        return [math.prod(shape) for shape in self.tensor_shapes(*self.shape())]

    def parameters(self, roads: Roads | None) -> int:
        return sum(self.blocks(roads))

    def predictor(self, trained: Trained) -> Predictor:
        return self._predictor_of(trained.models, *self.shape())

    def _predictor_of(self, models: np.ndarray, features: int, classes: int) -> Predictor:
        layers = []
        for number in range(1, len(self.hidden) + 1):
            layers.append(Layer(f"hidden{number}", "linear"))
            layers.append(Layer(f"norm{number}", "layer_norm"))
            layers.append(Layer(f"relu{number}", "relu"))
        layers += _OUTPUT_LAYERS
        weighted = [layer.name for layer in layers if layer.kind in ("linear", "layer_norm")]
        names = [f"{layer}.{tensor}" for layer in weighted for tensor in ("weight", "bias")]
        tensors = {}
        start = 0
        for name, shape in zip(names, self.tensor_shapes(features, classes), strict=True):
            end = start + math.prod(shape)
            tensors[name] = models[:, start:end].reshape(len(models), *shape)
            start = end
        return Predictor("features", "probabilities", layers, tensors)

    def round_s(self, clients: int, parameters: int) -> float:
        steps = self.epochs * (self.usual_rows / self.batch + clients)
        step_s = 2e-4 + 8e-11 * parameters * self.batch
        return steps * step_s

    def open(self, world: World) -> Fleet:
        # This import loads SciPy, which planning does without.
        from fleetveil.tasks.supervised.perceptron import LocalTraining, PerceptronFleet

        data = self.fleet_data(world)
        training = LocalTraining(self.epochs, self.batch, self.learning_rate, self.momentum, self.dropout)
        return PerceptronFleet(data, self.tensor_shapes(data.features, data.classes), training, world.seed)


class Softmax(Supervised):
    """Clients run FedSGD on logistic regression: an update is minus the gradient of their mean loss."""

    usual_strategy = "fedavgm"
    counts_samples = False

    def parameters(self, roads: Roads | None) -> int:
        features, classes = self.shape()
        return (features + 1) * classes

    def predictor(self, trained: Trained) -> Predictor:
        features, classes = self.shape()
        matrices = trained.models.reshape(-1, classes, features + 1)
        tensors = {"output.weight": matrices[:, :, :-1], "output.bias": matrices[:, :, -1]}
        return Predictor("features", "probabilities", list(_OUTPUT_LAYERS), tensors)

    def round_s(self, clients: int, parameters: int) -> float:
        return 3e-5 * parameters

    def open(self, world: World) -> Fleet:
        return SoftmaxFleet(self.fleet_data(world))
