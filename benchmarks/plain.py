"""The plain counterparts of the fast paths: the benchmarks' baseline, and the tests' reference."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from fleetveil.privacy import group_key
from fleetveil.privacy.mechanisms.cpq import CpqLambda
from fleetveil.privacy.pairing import own_thresholds
from fleetveil.privacy.protocol import Party
from fleetveil.tasks.routing import Routing
from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.replay import Transitions


class PlainLearner:
    """A module, a target and an optimiser for each vehicle, with autograd.

    It starts from a `FleetLearner`'s state, and keeps that learner's `models` current, so a fleet can
    use it in the other's place.
    """

    def __init__(self, task: Routing, network: Network, state: dict[str, np.ndarray]) -> None:
        self._task, self._network = task, network
        self.models = state["online"]
        self._since_sync = state["since_sync"].copy()
        self._online = [self._module(model) for model in self.models]
        self._targets = [self._module(model) for model in state["target"]]
        self._optimisers = [torch.optim.Adam(net.parameters(), task.learning_rate) for net in self._online]
        for vehicle, (net, optimiser) in enumerate(zip(self._online, self._optimisers, strict=True)):
            moments = (
                self._module(state[name][vehicle]).parameters() for name in ("adam_mean", "adam_square")
            )
            for parameter, mean, square in zip(net.parameters(), *moments, strict=True):
                step = torch.tensor(float(state["adam_steps"][vehicle]))
                optimiser.state[parameter] = {"step": step, "exp_avg": mean.data, "exp_avg_sq": square.data}

    def _module(self, model: np.ndarray) -> nn.Sequential:
        layers = [part for sizes in pairwise(self._network.widths) for part in (nn.Linear(*sizes), nn.ReLU())]
        net = nn.Sequential(*layers[:-1])
        for linear, layer in zip(net[::2], self._network.layers(torch.tensor(model)), strict=True):
            linear.weight.data.copy_(layer[:-1].T)
            linear.bias.data.copy_(layer[-1])
        return net

    def adopt(self, vehicle: int, model: np.ndarray) -> None:
        self.models[vehicle] = model
        self._online[vehicle].load_state_dict(self._module(model).state_dict())
        self._sync(vehicle)

    def _sync(self, vehicle: int) -> None:
        self._targets[vehicle] = copy.deepcopy(self._online[vehicle])
        self._since_sync[vehicle] = 0

    def learn(self, vehicle: int, batches: Transitions) -> None:
        net, optimiser = self._online[vehicle], self._optimisers[vehicle]
        for batch in zip(*map(torch.tensor, batches), strict=True):
            states, actions, rewards, discounts, next_states, next_masks = batch
            with torch.no_grad():
                best = (self._targets[vehicle](next_states) + next_masks).max(dim=1, keepdim=True).values
            taken = net(states).gather(1, actions.argmax(dim=1, keepdim=True))
            optimiser.zero_grad()
            nn.functional.huber_loss(taken, rewards + discounts * best, delta=self._task.huber).backward()
            optimiser.step()
            self._since_sync[vehicle] += 1
            if self._since_sync[vehicle] == self._task.target_sync_steps:
                self._sync(vehicle)
        for linear, layer in zip(net[::2], self._network.layers(self.models[vehicle]), strict=True):
            layer[:-1], layer[-1] = linear.weight.detach().T.numpy(), linear.bias.detach().numpy()


class PlainCpqLambda(CpqLambda):
    """Each vehicle derives the key streams and its own place in the pairings, as it would on the road."""

    def shared_thresholds(self, client: Party) -> np.ndarray:
        public = client.public
        secret, context = group_key.agreed_secret(client), group_key.epoch_context(public)
        return own_thresholds(secret, context, public.members, client.round, public.parameters, client.me)
