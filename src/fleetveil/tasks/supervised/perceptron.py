"""The identity paper's MLP and its local training (its Table III), in PyTorch."""

import math

import numpy as np
import torch
from torch.nn import functional

from fleetveil.streams import stream
from fleetveil.tasks.supervised.fleet import SupervisedFleet
from fleetveil.tasks.supervised.settings import Perceptron
from fleetveil.tasks.task import World


class PerceptronFleet(SupervisedFleet):
    def __init__(self, task: Perceptron, world: World) -> None:
        super().__init__(task, world)
        self._task, self._seed = task, world.seed
        self._shapes, rng = (
            task.tensor_shapes(self.features, self.classes),
            stream(world.seed, "initial model"),
        )
        # Kaiming-normal weights, and of the vectors only LayerNorm's gains are not zero.
        tensors = [
            rng.normal(scale=math.sqrt(2 / shape[1]), size=shape)
            if len(shape) == 2
            else np.full(shape, at % 4 == 2)
            for at, shape in enumerate(self._shapes)
        ]
        self.initial_model = np.concatenate([tensor.reshape(-1) for tensor in tensors]).astype(np.float32)
        self.models = np.tile(self.initial_model, (world.clients, 1))
        self.weights = np.array([len(labels) for _, labels in self.local])

    def _tensors(self, model: np.ndarray) -> list[torch.Tensor]:
        """Views, so that a step moves the flat model."""
        parts = np.split(model, np.cumsum([math.prod(shape) for shape in self._shapes[:-1]]))
        return [
            torch.from_numpy(part.reshape(shape)) for part, shape in zip(parts, self._shapes, strict=True)
        ]

    def _forward(
        self, tensors: list[torch.Tensor], values: torch.Tensor, kept: list[torch.Tensor]
    ) -> torch.Tensor:
        for layer in range(len(self._task.hidden)):
            weights, biases, gains, shifts = tensors[4 * layer : 4 * layer + 4]
            values = functional.linear(values, weights, biases)
            values = torch.relu(functional.layer_norm(values, gains.shape, gains, shifts))
            values = values * kept[layer] if kept else values
        return functional.linear(values, *tensors[-2:])

    def learn(self, client: int, round_: int) -> float:
        task, rng, (features, labels) = (
            self._task,
            stream(self._seed, "local training", client, round_),
            self.local[client],
        )
        tensors = [tensor.requires_grad_() for tensor in self._tensors(self.models[client])]
        velocities, keep, losses = [torch.zeros_like(tensor) for tensor in tensors], 1 - task.dropout, []
        for _ in range(task.epochs):
            order = rng.permutation(len(labels))
            # Dropout draws on the client's own stream, and not on PyTorch's global one.
            kept = [
                (rng.random((len(order), width), np.float32) < keep) / np.float32(keep)
                for width in task.hidden
            ]
            batches = (
                torch.from_numpy(array).split(task.batch) for array in (features[order], labels[order], *kept)
            )
            for inputs, truth, *masks in zip(*batches, strict=True):
                loss = functional.cross_entropy(self._forward(tensors, inputs, masks), truth)
                gradients = torch.autograd.grad(loss, tensors)
                with torch.no_grad():
                    for tensor, velocity, gradient in zip(tensors, velocities, gradients, strict=True):
                        torch.add(gradient, velocity, alpha=task.momentum, out=velocity)
                        tensor.sub_(velocity, alpha=task.learning_rate)
                losses.append(loss.item())
        return float(np.mean(losses))

    def logits(self, model: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self._forward(self._tensors(model.copy()), torch.from_numpy(features), []).numpy()
