"""Local training of a cohort: clients with equally many batches, who take their steps together."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, vmap

from fleetveil.tasks.supervised.fleet import ClientData, LocalTraining
from fleetveil.tasks.supervised.modules.layers import CohortLayers
from fleetveil.tasks.supervised.modules.network import Network


class Member(NamedTuple):
    """One client of a cohort, in one round."""

    model: np.ndarray  # Training moves it in place.
    data: ClientData
    rows_per_epoch: int
    rng: np.random.Generator


class _Batches(NamedTuple):
    """The batches of some neighbouring members in one step. They are of one size, and stacked."""

    members: slice
    features: Tensor
    labels: Tensor


class Cohort:
    """Each tensor has a first axis for the members, so one optimiser's step is a step of each of them."""

    def __init__(self, network: Network, training: LocalTraining, members: Sequence[Member]) -> None:
        # Whatever a module remembers outside the flat model must reach no other client and no later round.
        self._module = copy.deepcopy(network.module).train()
        self._device = network.device
        self._statistics = network.statistics
        self._training = training
        self._members = members
        self._tensors = network.tensors(np.stack([member.model for member in members]))
        self._parameters = [self._tensors[name].requires_grad_() for name in network.trainable]

    def train(self) -> list[float]:
        """Move each member's model, and return each member's mean loss."""
        optimiser = self._optimiser()
        proximal_mu = self._training.proximal_mu
        starts = [parameter.detach().clone() for parameter in self._parameters] if proximal_mu else []
        losses = []
        for step in self._steps():
            optimiser.zero_grad()
            loss_by_member = torch.cat([self._losses(batches) for batches in step])
            loss_by_member.sum().backward()
            if proximal_mu:
                self._pull_towards(starts)
            optimiser.step()
            losses.append(loss_by_member.detach())
        self._write_back()
        return torch.stack(losses).mean(dim=0).tolist()

    def _optimiser(self) -> torch.optim.Optimizer:
        rate = self._training.learning_rate
        match self._training.optimiser:
            case "sgd":
                return torch.optim.SGD(self._parameters, rate, self._training.momentum, fused=True)
            case "adam":
                return torch.optim.Adam(self._parameters, rate, fused=True)
            case "adamw":
                return torch.optim.AdamW(self._parameters, rate, fused=True)
            case "rmsprop":
                return torch.optim.RMSprop(self._parameters, rate)

    def _pull_towards(self, starts: Sequence[Tensor]) -> None:
        """Add the gradient of FedProx's term μ/2 · ‖w − start‖² (Li et al., 2020, eq. 2)."""
        for parameter, start in zip(self._parameters, starts, strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(parameter.detach() - start, alpha=self._training.proximal_mu)

    def _steps(self) -> Iterator[list[_Batches]]:
        """Yield the batches of each step. Only in an epoch's last step can they differ in size."""
        batch_rows = self._training.batch_rows
        for _ in range(self._training.epochs):
            orders = [
                one.rng.permutation(len(one.data.labels))[: one.rows_per_epoch] for one in self._members
            ]
            for start in range(0, len(orders[0]), batch_rows):
                yield list(self._stacked([order[start : start + batch_rows] for order in orders]))

    def _stacked(self, rows_by_member: Sequence[np.ndarray]) -> Iterator[_Batches]:
        first = 0
        for _, alike in groupby(rows_by_member, key=len):
            members = slice(first, first + len(list(alike)))
            chosen = list(zip(self._members[members], rows_by_member[members], strict=True))
            features = np.stack([member.data.features[rows] for member, rows in chosen])
            labels = np.stack([member.data.labels[rows] for member, rows in chosen])
            yield _Batches(
                members,
                torch.from_numpy(features).to(self._device),
                torch.from_numpy(labels).to(self._device),
            )
            first = members.stop

    def _losses(self, batches: _Batches) -> Tensor:
        """Return the mean cross-entropy of each of these members on its own batch."""
        streams = [member.rng for member in self._members[batches.members]]

        def logits_of_one(tensors: Mapping[str, Tensor], features: Tensor, place: Tensor) -> Tensor:
            after = dict(tensors)
            with CohortLayers(streams, place):
                logits: Tensor = functional_call(self._module, after, features)
            for name in self._statistics:
                if after[name] is not tensors[name]:  # The module has assigned a new tensor to its buffer.
                    tensors[name].copy_(after[name].detach())
            return logits

        tensors = self._tensors
        if len(streams) < len(self._members):
            tensors = {name: tensor[batches.members] for name, tensor in tensors.items()}
        places = torch.arange(len(streams), device=self._device)
        if len(streams) == 1:
            own_tensors = {name: tensor.squeeze(0) for name, tensor in tensors.items()}
            logits = logits_of_one(own_tensors, batches.features[0], places[0])
        else:
            logits = vmap(logits_of_one)(tensors, batches.features, places).flatten(0, 1)
        losses = torch.nn.functional.cross_entropy(logits, batches.labels.flatten(), reduction="none")
        return losses.view_as(batches.labels).mean(dim=1)

    def _write_back(self) -> None:
        arrays = [tensor.detach().cpu().numpy() for tensor in self._tensors.values()]
        for place, member in enumerate(self._members):
            np.concatenate([array[place].ravel() for array in arrays], out=member.model)
