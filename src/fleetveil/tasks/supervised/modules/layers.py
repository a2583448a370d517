"""Replacements for two of PyTorch's functions, which apply while a cohort of clients trains."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# The number of last axes that share a mask's value, because whole channels are dropped.
_SHARED_AXES: dict[Callable[..., Tensor], int] = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
}


class CohortLayers(TorchFunctionMode):
    """Draws each client's dropout from its own stream, so that it cannot depend on who trains beside it."""

    def __init__(self, streams: Sequence[np.random.Generator], place: Tensor) -> None:
        """`place` says which of the streams is the client's. Under `vmap` each client has another."""
        super().__init__()
        self._streams = streams
        self._place = place

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is functional.linear and len(self._streams) > 1:
            return _linear(*args, **(kwargs or {}))
        if function in _SHARED_AXES and kwargs["training"] and 0 < kwargs["p"] < 1:
            return self._dropout(args[0], kwargs["p"], _SHARED_AXES[function], kwargs["inplace"])
        return function(*args, **(kwargs or {}))

    def _dropout(self, values: Tensor, probability: float, shared_axes: int, in_place: bool) -> Tensor:
        shape = values.shape[: values.dim() - shared_axes] + (1,) * shared_axes
        draws = np.stack([rng.random(shape, np.float32) for rng in self._streams])
        masks = torch.from_numpy((draws >= probability) / np.float32(1 - probability)).to(values.device)
        return values.mul_(masks[self._place]) if in_place else values * masks[self._place]


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return what `functional.linear` does, with the weight on the left of the product.

    Under `vmap`, PyTorch's own order gives a transposed gradient, whose copying takes most of a step.
    """
    if input.dim() != 2 or weight.dim() != 2:
        return functional.linear(input, weight, bias)
    product = (weight @ input.T).T.contiguous()
    return product if bias is None else product + bias
