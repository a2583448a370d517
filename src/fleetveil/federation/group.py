"""Clients who share a global model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fleetveil.crypto.keys import KemKeys
from fleetveil.federation import model_codec
from fleetveil.federation.strategies import Server
from fleetveil.privacy.protocol import RSU, Party, Public
from fleetveil.streams import stream


def sizes(clients: int, size: int | None) -> list[int]:
    """Clients who are left over join groups, so that none is smaller than `size`."""
    count = clients // (size or clients)
    return [clients // count + (at < clients % count) for at in range(count)]


def split(clients: Sequence[int], size: int | None) -> list[tuple[int, ...]]:
    """Neighbours in this order form the groups."""
    ends = accumulate(sizes(len(clients), size), initial=0)
    return [tuple(sorted(clients[start:end])) for start, end in pairwise(ends)]


def sampled(members: int, fraction: float) -> int:
    return max(math.ceil(fraction * members - 1e-9), 1)


def public_seed(seed: int, group: int) -> int:
    return int(stream(seed, "public randomness", group).integers(2**63))


@dataclass
class Group:
    number: int
    members: tuple[int, ...]
    model: np.ndarray  # In full precision, so that steps smaller than the downlink's levels add up.
    server: Server
    rounds: int
    seed: int
    trustees: Sequence[int] = ()
    counted: bool = False
    model_bits: int = model_codec.FULL_BITS

    def __post_init__(self) -> None:
        kem = {me: KemKeys.generate() for me in [*self.members, *self.trustees]}
        keys, shared = {me: own.public for me, own in kem.items()}, public_seed(self.seed, self.number)
        public = Public(self.number, self.members, len(self.model), self.rounds, keys, shared)
        self.parties = {me: Party(me, public, self._stream(me, 0), kem=kem.get(me)) for me in [RSU, *kem]}
        self.rsu, self.clients = self.parties[RSU], {me: self.parties[me] for me in self.members}
        self.begin_round(0)

    def begin_round(self, round_: int) -> None:
        bypass: dict[int, Any] | None = {} if self.counted else None
        for me, party in self.parties.items():
            party.round, party.rng, party.bypass = round_, self._stream(me, round_), bypass
            party.inbox, party.scratch, party.reached = {}, {}, ()

    def model_payload(self) -> bytes:
        return model_codec.encode(self.model, self.model_bits)

    def decoded(self, payload: bytes) -> np.ndarray:
        return model_codec.decode(payload, len(self.model), self.model_bits)

    def published(self) -> np.ndarray:
        """The model as vehicles get it: what updates are clipped around, and what is tested."""
        return self.decoded(self.model_payload())

    def invite(self, round_: int, fraction: float) -> dict[int, None]:
        """The round's sample of the members, as an ordered set."""
        order = stream(self.seed, "sample", self.number, round_).permutation(self.members).tolist()
        return dict.fromkeys(sorted(order[: sampled(len(order), fraction)]))

    def _stream(self, me: int, round_: int) -> np.random.Generator:
        if me < 0:
            return stream(self.seed, "mechanism at the roadside", self.number, -me, round_)
        return stream(self.seed, "mechanism", me, round_)
