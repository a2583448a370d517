"""FLDQN in PyTorch: a module, a target and an optimiser for each vehicle. It defines what a step is."""

import numpy as np
import torch
from torch import nn

from fleetveil.tasks.routing.learner import Learner
from fleetveil.tasks.routing.network import Network, q_values
from fleetveil.tasks.routing.replay import Replay
from fleetveil.tasks.routing.settings import RoutingSettings


class QNetwork(nn.Module):
    """Its parameters are views into a flat model, so that a step updates that model in place."""

    def __init__(self, network: Network, model: np.ndarray) -> None:
        super().__init__()
        self.layers = nn.ParameterList(network.layers(torch.from_numpy(model)))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            values = torch.relu(values @ layer[:-1] + layer[-1])
        return values @ last[:-1] + last[-1]


class TorchLearner(Learner):
    def __init__(
        self, settings: RoutingSettings, network: Network, initial_model: np.ndarray, vehicles: int
    ) -> None:
        super().__init__(settings, network, initial_model, vehicles)
        self._online = [QNetwork(network, model) for model in self.online]
        self._targets = [QNetwork(network, model) for model in self.target]
        self._optimisers = [
            torch.optim.Adam(net.parameters(), settings.learning_rate) for net in self._online
        ]

    def learn(self, vehicle: int, replay: Replay, batches: np.ndarray) -> None:
        online = self._online[vehicle]
        target = self._targets[vehicle]
        optimiser = self._optimisers[vehicle]
        self._share_adam_state(vehicle)
        for batch in batches:
            tensors = map(torch.from_numpy, replay.at(batch))
            states, actions, rewards, discounts, next_states, next_masks = tensors
            with torch.no_grad():
                goals = rewards + discounts * (target(next_states) + next_masks).amax(dim=1)
            predicted = online(states).gather(1, actions.long()[:, None])[:, 0]
            optimiser.zero_grad()
            nn.functional.huber_loss(predicted, goals, delta=self.settings.huber).backward()
            optimiser.step()
            self.adam_steps[vehicle] += 1
            self.since_sync[vehicle] += 1
            if self.since_sync[vehicle] == self.settings.target_sync_steps:
                self.adopt(vehicle, self.online[vehicle])

    def q_values(self, model: np.ndarray, state: np.ndarray) -> np.ndarray:
        return q_values(self.network.layers(model), state)

    def _share_adam_state(self, vehicle: int) -> None:
        """Make the vehicle's optimiser work in place on the fleet's arrays, which are checkpointed."""
        means = self.network.layers(torch.from_numpy(self.adam_mean[vehicle]))
        squares = self.network.layers(torch.from_numpy(self.adam_square[vehicle]))
        for layer, mean, square in zip(self._online[vehicle].layers, means, squares, strict=True):
            step = torch.tensor(float(self.adam_steps[vehicle]))
            self._optimisers[vehicle].state[layer] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
