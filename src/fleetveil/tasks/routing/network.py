"""The Q-network's layout in a flat vector: layer by layer, an (inputs + 1, outputs) matrix, biases last."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Network:
    widths: tuple[int, ...]  # Of the input, each hidden layer, and the output.

    @property
    def parameters(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))

    def layers(self, model: Any) -> list[Any]:
        """Return each layer's matrix, as a view into a NumPy or torch vector."""
        layers = []
        start = 0
        for inputs, outputs in pairwise(self.widths):
            end = start + (inputs + 1) * outputs
            layers.append(model[start:end].reshape(inputs + 1, outputs))
            start = end
        return layers

    def initial_model(self, rng: np.random.Generator) -> np.ndarray:
        """Return Glorot-uniform weights and zero biases, as in Keras, which CPQ used."""
        model = rng.uniform(-1, 1, self.parameters).astype(np.float32)
        for layer in self.layers(model):
            layer *= np.sqrt(6 / sum(layer[:-1].shape))
            layer[-1] = 0
        return model


def q_values(layers: Sequence[np.ndarray], states: np.ndarray) -> np.ndarray:
    """Return each action's Q-value, for one state or for each row of states."""
    values = states
    for layer in layers[:-1]:
        values = np.maximum(values @ layer[:-1] + layer[-1], 0)
    return values @ layers[-1][:-1] + layers[-1][-1]
