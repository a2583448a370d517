"""The identity paper's MLP and its local training (its Table III).

The gradients are written out on BLAS, which is twice as quick as autograd at this size. A test compares
the steps with PyTorch's.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import saxpy, sgemm

from fleetveil.streams import stream
from fleetveil.tasks.supervised.fleet import SupervisedFleet, softmax
from fleetveil.tasks.supervised.settings import Perceptron
from fleetveil.tasks.task import World

_NORM_EPSILON = np.float32(1e-5)
Tensors = list[np.ndarray]


class PerceptronFleet(SupervisedFleet):
    def __init__(self, task: Perceptron, world: World) -> None:
        super().__init__(task, world)
        self._task, self._seed = task, world.seed
        self._shapes, rng = (
            task.tensor_shapes(self.features, self.classes),
            stream(world.seed, "initial model"),
        )
        self.initial_model = np.zeros(sum(map(math.prod, self._shapes)), dtype=np.float32)
        tensors = self.tensors(self.initial_model)
        for weights in tensors[::4]:  # Kaiming-normal.
            weights[...] = rng.normal(scale=math.sqrt(2 / weights.shape[1]), size=weights.shape)
        for gains in tensors[2::4]:
            gains[...] = 1
        self.models = np.tile(self.initial_model, (world.clients, 1))
        self.weights = np.array([len(labels) for _, labels in self.local])
        self._averaging = [np.full((width, 1), 1 / width, dtype=np.float32) for width in task.hidden]

    def tensors(self, model: np.ndarray) -> Tensors:
        """Views, so that a step moves the flat model."""
        parts = np.split(model, np.cumsum([math.prod(shape) for shape in self._shapes[:-1]]))
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def logits(self, model: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self._forward(self.tensors(model), features, [])[0]

    def batches(self, client: int, round_: int) -> Iterator[Tensors]:
        """Inputs, labels, and each hidden layer's dropout mask."""
        task, (features, labels) = self._task, self.local[client]
        rng, keep = stream(self._seed, "local training", client, round_), np.float32(1 - task.dropout)
        for _ in range(task.epochs):
            order = rng.permutation(len(labels))
            masks = [(rng.random((len(order), width), np.float32) < keep) / keep for width in task.hidden]
            arrays = features[order], labels[order], *masks
            for at in range(0, len(order), task.batch):
                yield [array[at : at + task.batch] for array in arrays]

    def learn(self, client: int, round_: int) -> float:
        model, velocity, losses = self.models[client], np.zeros_like(self.initial_model), []
        tensors, velocities = self.tensors(model), self.tensors(velocity)
        for inputs, labels, *masks in self.batches(client, round_):
            logits, kept = self._forward(tensors, inputs, masks)
            errors, truth = softmax(logits), (np.arange(len(labels)), labels)
            losses.append(-np.log(errors[truth] + 1e-30).mean())
            errors[truth] -= 1
            self._backward(tensors, velocities, kept, errors / len(labels))
            saxpy(velocity, model, a=-self._task.learning_rate)
        return float(np.mean(losses))

    def _forward(
        self, tensors: Tensors, values: np.ndarray, masks: Tensors
    ) -> tuple[np.ndarray, list[Tensors]]:
        """The logits, and for each layer what its gradient needs."""
        kept = []
        for layer, averaging in enumerate(self._averaging):
            weights, biases, gains, shifts = tensors[4 * layer : 4 * layer + 4]
            normal = values @ weights.T + biases
            normal -= normal @ averaging
            inverse = 1 / np.sqrt((normal * normal) @ averaging + _NORM_EPSILON)
            normal *= inverse
            shifted = normal * gains + shifts
            passing = (shifted > 0) * masks[layer] if masks else shifted > 0
            kept.append([values, normal, inverse, passing])
            values = shifted * passing
        return values @ tensors[-2].T + tensors[-1], [*kept, [values]]

    def _backward(
        self, tensors: Tensors, velocities: Tensors, kept: list[Tensors], errors: np.ndarray
    ) -> None:
        """Decays each velocity and adds its gradient."""
        momentum, ones = self._task.momentum, np.ones(len(errors), dtype=np.float32)

        def accumulate(at: int, by_row: np.ndarray) -> None:
            velocities[at] *= momentum
            velocities[at] += ones @ by_row

        for layer in reversed(range(len(kept))):
            inputs, *norm = kept[layer]
            if norm:
                (normal, inverse, passing), averaging = norm, self._averaging[layer]
                errors *= passing
                accumulate(4 * layer + 2, errors * normal)
                accumulate(4 * layer + 3, errors)
                errors *= tensors[4 * layer + 2]
                errors = inverse * (errors - errors @ averaging - normal * ((errors * normal) @ averaging))
            accumulate(4 * layer + 1, errors)
            sgemm(1, inputs.T, errors.T, momentum, velocities[4 * layer].T, trans_b=True, overwrite_c=True)
            if layer:
                errors = errors @ tensors[4 * layer]
