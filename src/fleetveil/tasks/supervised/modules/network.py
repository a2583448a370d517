"""A module whose weights are one flat vector, which is what mechanisms clip and send."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

_ROWS_AT_ONCE = 256  # In evaluation, so that memory does not grow with the test set.


class Network:
    """The flat model has the trainable parameters, followed by the statistics.

    Statistics are the floating-point buffers that training changes, such as BatchNorm's running mean.
    """

    def __init__(self, module: nn.Module, statistics: Sequence[str] = ()) -> None:
        self.module = module.eval()
        self.trainable = [name for name, tensor in module.named_parameters() if tensor.requires_grad]
        tensors = dict(module.named_parameters()) | dict(module.named_buffers())
        self.statistics = statistics
        self._initial = {name: tensors[name].detach() for name in [*self.trainable, *statistics]}
        self.sizes = [tensor.numel() for tensor in self._initial.values()]
        self.trainable_size = sum(self.sizes[: len(self.trainable)])

    @property
    def device(self) -> torch.device:
        return self._initial[self.trainable[0]].device

    def initial_model(self) -> np.ndarray:
        """Return the weights with which the module was built."""
        return torch.cat([tensor.flatten() for tensor in self._initial.values()]).cpu().numpy()

    def tensors(self, models: np.ndarray) -> dict[str, Tensor]:
        """Return copies of a flat model's tensors. Those of several models get a first axis for them."""
        parts = np.split(models, np.cumsum(self.sizes[:-1]), axis=-1)
        tensors = {}
        for (name, initial), part in zip(self._initial.items(), parts, strict=True):
            values = part.astype(np.float32, order="C").reshape(models.shape[:-1] + initial.shape)
            tensors[name] = torch.from_numpy(values).to(self.device)
            if name.endswith("running_var"):
                tensors[name].clamp_(min=0)  # Noise can make a variance negative.
        return tensors

    def state_dict(self, model: np.ndarray) -> dict[str, Tensor]:
        """Return what `load_state_dict` takes to give a new module this model."""
        module = copy.deepcopy(self.module).cpu()
        own = dict(module.named_parameters()) | dict(module.named_buffers())
        for name, tensor in self.tensors(model).items():
            own[name].detach().copy_(tensor)
        return module.state_dict()

    def logits(self, model: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the model's score of each class, with a row for each row of features."""
        tensors = self.tensors(model)
        batches = torch.from_numpy(features).split(_ROWS_AT_ONCE)
        with torch.no_grad():
            # Each batch is a copy, because a module may change its input in place.
            scores = [
                functional_call(self.module, tensors, rows.to(self.device, copy=True)) for rows in batches
            ]
        return torch.cat(torch.atleast_2d(scores)).cpu().numpy()  # A module may squeeze a batch of one row.


class Gradients:
    """The gradients of the loss at one model, as anyone who holds that model can compute them."""

    def __init__(self, network: Network, model: np.ndarray) -> None:
        self._module = copy.deepcopy(network.module)
        self._module.load_state_dict(network.state_dict(model))
        parameters = dict(self._module.named_parameters())
        self._parameters = [parameters[name] for name in network.trainable]

    def of(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the flat gradient of these rows' mean loss.

        If the rows require a gradient, the result can be differentiated by them.
        """
        logits = torch.atleast_2d(self._module(features.clone()))  # A module may squeeze a batch of one row.
        loss = nn.functional.cross_entropy(logits, labels)
        parts = torch.autograd.grad(
            loss, self._parameters, create_graph=features.requires_grad, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])
