"""DQN steps for a whole fleet, in PyTorch (CPQ eq. 24 and 25).

A step on so small a network is mostly autograd's and the optimiser's bookkeeping. So the gradient is
written out, into buffers that all vehicles share, and goes straight to torch's fused Adam kernel.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch

from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.replay import Transitions
from fleetveil.tasks.routing.settings import Routing

_relu_gradient = torch.ops.aten.threshold_backward.grad_input


class FleetLearner:
    def __init__(self, task: Routing, network: Network, initial_model: np.ndarray, vehicles: int) -> None:
        self._task, self._network = task, network
        self._online = torch.from_numpy(initial_model).repeat(vehicles, 1)
        self._target = self._online.clone()
        self._mean, self._square = torch.zeros_like(self._online), torch.zeros_like(self._online)
        self._steps = torch.zeros(vehicles)
        self._since_sync = np.zeros(vehicles, dtype=np.int64)
        self.models: np.ndarray = self._online.numpy()

        # Each vehicle's views are made once, since making one costs as much as a small product.
        self._weights = [network.layers(model) for model in self._online]
        self._weights_back = [[layer[:-1].T for layer in layers] for layers in self._weights]
        self._targets = [[(layer[:-1], layer[-1]) for layer in network.layers(m)] for m in self._target]
        self._adam = [
            [[tensor[vehicle]] for tensor in (self._online, self._mean, self._square, self._steps)]
            for vehicle in range(vehicles)
        ]
        self._gradient = torch.zeros(network.parameters)
        self._gradients = network.layers(self._gradient)
        # A last column of ones meets the row of biases, so that a layer is a single product.
        self._inputs = [torch.ones(task.batch, width + 1) for width in network.widths[:-1]]
        self._inputs_back = [inputs.T for inputs in self._inputs]
        self._values = [inputs[:, :-1] for inputs in self._inputs]
        self._errors = [torch.zeros(task.batch, outputs) for _, outputs in pairwise(network.widths)]

    def adopt(self, vehicle: int, model: np.ndarray) -> None:
        self.models[vehicle] = model
        self._sync(vehicle)

    def learn(self, vehicle: int, batches: Transitions) -> None:
        """One gradient step for each batch, in order."""
        states, actions, *rest = (torch.from_numpy(array) for array in batches)
        actions = actions / self._task.batch
        # Adam's moments for dead units decay into denormal numbers, on which arithmetic crawls.
        torch.set_flush_denormal(True)
        try:
            start = 0
            while start < len(states):
                left = self._task.target_sync_steps - int(self._since_sync[vehicle])
                span = slice(start, min(start + left, len(states)))
                goals = self._bellman_targets(vehicle, *(tensor[span] for tensor in rest))
                for batch in zip(states[span].unbind(), actions[span].unbind(), goals.unbind(), strict=True):
                    self._step(vehicle, *batch)
                self._since_sync[vehicle] += span.stop - start
                if span.stop - start == left:
                    self._sync(vehicle)
                start = span.stop
        finally:
            torch.set_flush_denormal(False)

    def _sync(self, vehicle: int) -> None:
        self._target[vehicle] = self._online[vehicle]
        self._since_sync[vehicle] = 0

    def _bellman_targets(
        self,
        vehicle: int,
        rewards: torch.Tensor,
        discounts: torch.Tensor,
        next_states: torch.Tensor,
        next_masks: torch.Tensor,
    ) -> torch.Tensor:
        """For all batches up to the next sync at once, as the target network does not change."""
        values = next_states.flatten(0, 1)
        *hidden, (weights, biases) = self._targets[vehicle]
        for hidden_weights, hidden_biases in hidden:
            values = torch.addmm(hidden_biases, values, hidden_weights).relu_()
        values = torch.addmm(biases, values, weights).view(next_masks.shape).add_(next_masks)
        return torch.addcmul(rewards, discounts, values.amax(dim=2, keepdim=True))

    def _step(self, vehicle: int, states: torch.Tensor, actions: torch.Tensor, goals: torch.Tensor) -> None:
        weights, inputs, values, errors = self._weights[vehicle], self._inputs, self._values, self._errors
        last = len(weights) - 1
        values[0].copy_(states)
        for layer in range(last):
            torch.mm(inputs[layer], weights[layer], out=values[layer + 1])
            inputs[layer + 1].relu_()
        torch.mm(inputs[last], weights[last], out=errors[last])
        # The Huber loss's derivative is the clamped error, and only the action taken has one.
        errors[last].sub_(goals).clamp_(-self._task.huber, self._task.huber).mul_(actions)
        for layer in range(last, -1, -1):
            torch.mm(self._inputs_back[layer], errors[layer], out=self._gradients[layer])
            if layer:
                below = torch.mm(errors[layer], self._weights_back[vehicle][layer], out=errors[layer - 1])
                _relu_gradient(below, values[layer], 0, grad_input=below)
        model, mean, square, steps = self._adam[vehicle]
        steps[0].add_(1)
        torch._fused_adam_(
            model,
            [self._gradient],
            mean,
            square,
            [],
            steps,
            lr=self._task.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state(self) -> dict[str, np.ndarray]:
        return {
            "online": self.models,
            "target": self._target.numpy(),
            "adam_mean": self._mean.numpy(),
            "adam_square": self._square.numpy(),
            "adam_steps": self._steps.numpy(),
            "since_sync": self._since_sync,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]
