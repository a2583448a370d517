"""A model as Flower sends it, parted into the arrays that are federated and those that stay the server's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from flwr.app import ArrayRecord

from fleetveil.errors import InputError, suggest

Layers = dict[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    """The server's arrays alone decide the parts, so the size of an upload says nothing of a client."""

    federated: Layers  # Their update goes through the mechanism.
    constant: Layers  # No client sends anything about them.

    @classmethod
    def of(cls, record: ArrayRecord, constants: Sequence[str]) -> "Model":
        """Return the parts of the server's model. `constants` are the plan's patterns of names."""
        layers = layers_of(record)
        for pattern in constants:
            if not any(fnmatchcase(name, pattern) for name in layers):
                raise InputError(f"constants: the model has no array {pattern}. {suggest(pattern, layers)}")
        federated = {}
        constant = {}
        for name, layer in layers.items():
            if matches(name, constants) or layer.dtype.kind != "f" or np.isinf(layer).any():
                constant[name] = layer
            elif np.isnan(layer).any():
                raise InputError(
                    f"The server's array {name} holds NaN. Start from a model without, or name the array "
                    "in the plan's constants."
                )
            else:
                federated[name] = layer
        model = cls(federated, constant)
        if not model.parameters:
            raise InputError("The model has no parameters to federate. It needs an array of finite floats.")
        return model

    @property
    def parameters(self) -> int:
        """The number of values in an update."""
        return sum(layer.size for layer in self.federated.values())


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Return whether an array's name fits one of the patterns, in which `*` stands for any text."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def layers_of(record: ArrayRecord) -> Layers:
    """Return a record's arrays by name."""
    return {name: array.numpy() for name, array in record.items()}


def flat(layers: Iterable[np.ndarray]) -> np.ndarray:
    """Return all the layers' values as one float64 vector."""
    return np.concatenate([layer.ravel() for layer in layers], dtype=np.float64)
