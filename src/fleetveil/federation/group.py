"""Clients who share a global model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fleetveil.crypto.keys import KemKeys
from fleetveil.privacy.protocol import RSU, Party, Public
from fleetveil.streams import stream

if TYPE_CHECKING:
    from flwr.serverapp.strategy import Strategy as FlowerStrategy


class Group:
    def __init__(
        self,
        number: int,
        members: Sequence[int],
        model: np.ndarray,
        strategy: "FlowerStrategy",
        rounds: int,
        seed: int,
    ) -> None:
        self.number, self.members, self.model, self.strategy = number, tuple(members), model, strategy
        self._seed = seed
        kem = {member: KemKeys.generate() for member in members}
        public = Public(number, self.members, len(model), rounds, {m: keys.public for m, keys in kem.items()})
        self.parties = {me: Party(me, public, self._stream(me, 0), kem=kem.get(me)) for me in [RSU, *members]}
        self.rsu = self.parties[RSU]

    def begin_round(self, round_: int) -> None:
        for me, party in self.parties.items():
            party.round, party.rng, party.inbox = round_, self._stream(me, round_), {}

    def _stream(self, me: int, round_: int) -> np.random.Generator:
        if me == RSU:
            return stream(self._seed, "mechanism at the RSU", self.number, round_)
        return stream(self._seed, "mechanism", me, round_)
