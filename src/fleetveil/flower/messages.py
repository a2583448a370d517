"""What the mod and the strategy read and write in Flower's messages."""

from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, RecordDict

from fleetveil.errors import InputError

HEADER = "fleetveil"  # The record that holds the plan's terms, the round and the member number.
PAYLOAD = "fleetveil.payload"  # The record that holds the mechanism's bytes.
MEMBER = "fleetveil-member"  # A key of a node's config.
Layers = dict[str, np.ndarray]


def layers_of(record: ArrayRecord) -> Layers:
    """Return a model's arrays by name, or raise `InputError` unless they hold floats."""
    layers = {name: array.numpy() for name, array in record.items()}
    for name, layer in layers.items():
        if layer.dtype.kind != "f":
            raise InputError(f"The array {name} holds {layer.dtype}, not floats. Keep it out of the model.")
    if not any(layer.size for layer in layers.values()):
        raise InputError("The model has no parameters.")
    return layers


def model_in(content: RecordDict) -> tuple[str, Layers]:
    """Return the name and the layers of the one model in a train message."""
    if len(content.array_records) != 1:
        raise InputError(f"A train message must hold one ArrayRecord, not {len(content.array_records)}.")
    [(key, record)] = content.array_records.items()
    return key, layers_of(record)


def flat(layers: Iterable[np.ndarray]) -> np.ndarray:
    """Return all the layers' values as one float64 vector."""
    return np.concatenate([layer.ravel() for layer in layers], dtype=np.float64)
