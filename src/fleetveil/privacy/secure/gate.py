"""The release gate that PSA section IV-D assumes: pads that only t of n trustees together can remove.

A client has a key for each set of n − t + 1 trustees, known to that set's members, and its pad is the sum of
a ChaCha20 stream under each key (replicated sharing). Any t trustees meet every such set, and any t − 1
miss one. A trustee's token holds, for each of its sets, the streams summed over the survivors. So no
single client's pad ever shows, and a token is of no use for another set of survivors.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from fleetveil.crypto.keys import KEY_BYTES
from fleetveil.crypto.masks import mask_sum
from fleetveil.errors import RunError

STAND_IN = -1  # Where cryptography is counted, this one client pads the whole sum.


class Refused(RunError):
    """A trustee will not release."""


@dataclass(frozen=True)
class Gate:
    trustees: int
    quorum: int  # More than half, so that two quorums share a trustee, whose record then refuses.
    least_survivors: int
    dimensions: int
    moduli: tuple[int, ...]

    @cached_property
    def sets(self) -> list[tuple[int, ...]]:
        return list(combinations(range(self.trustees), self.trustees - self.quorum + 1))

    def sets_of(self, trustee: int) -> list[int]:
        return [at for at, members in enumerate(self.sets) if trustee in members]

    def new_keys(self, random: Callable[[int], bytes] = os.urandom) -> bytes:
        """One client's, for the whole run."""
        return random(KEY_BYTES * len(self.sets))

    def keys_for(self, trustee: int, keys: bytes) -> bytes:
        return b"".join(_key(keys, at) for at in self.sets_of(trustee))

    def pad(self, keys: bytes, round_: int) -> np.ndarray:
        """b of PSA eq. 14. The round and the stage are the streams' nonce."""
        own = [_key(keys, at) for at in range(len(self.sets))]
        return np.array([self.streams(own, round_, stage) for stage in range(len(self.moduli))])

    def streams(self, keys: Sequence[bytes], round_: int, stage: int) -> np.ndarray:
        return mask_sum(keys, round_, stage, self.dimensions, self.moduli[stage])

    def aggregate_pad(self, tokens: Mapping[int, np.ndarray]) -> np.ndarray:
        """B of PSA eq. 13, up to the moduli, from tokens by trustee."""
        parts = {
            at: part
            for who, token in tokens.items()
            for at, part in zip(self.sets_of(who), token, strict=True)
        }
        if len(parts) < len(self.sets):
            raise Refused(f"It takes {self.quorum} of the {self.trustees} trustees to open a stage.")
        return np.asarray(sum(parts.values()))


def _key(keys: bytes, at: int) -> bytes:
    return keys[at * KEY_BYTES : (at + 1) * KEY_BYTES]


def survivors_digest(survivors: Sequence[int]) -> str:
    return hashlib.sha256(json.dumps(sorted(survivors)).encode()).hexdigest()


@dataclass
class Trustee:
    gate: Gate
    number: int
    keys: dict[int, bytes] = field(default_factory=dict)  # Its part of each client's.
    record: dict[int, str] = field(default_factory=dict)  # The survivors that each round is bound to.

    def admit(self, round_: int, survivors: Sequence[int]) -> None:
        """Binds the round to these survivors, or raises `Refused`."""
        if len(set(survivors)) < max(len(survivors), self.gate.least_survivors):
            raise Refused(f"Round {round_} has fewer survivors than the noise was calibrated for.")
        if round_ not in self.record and round_ < max(self.record, default=0):
            raise Refused(f"Round {round_} was passed over, and the trustees do not roll back to it.")
        if self.record.setdefault(round_, survivors_digest(survivors)) != survivors_digest(survivors):
            raise Refused(f"Round {round_} is bound to another set of survivors.")

    def token(self, round_: int, survivors: Sequence[int], stages: Sequence[int]) -> np.ndarray:
        """Shaped (its sets, stages, dimensions)."""
        padded_by = [STAND_IN] if STAND_IN in self.keys else survivors
        if any(client not in self.keys for client in padded_by):
            raise Refused(f"Round {round_} names a survivor who never set up keys.")
        self.admit(round_, survivors)
        return np.array(
            [
                [
                    self.gate.streams([_key(self.keys[c], at) for c in padded_by], round_, stage)
                    for stage in stages
                ]
                for at in range(len(self.gate.sets_of(self.number)))
            ]
        )

    def dump(self) -> dict[str, bytes]:
        return {"record": json.dumps(self.record).encode(), **{f"keys {c}": k for c, k in self.keys.items()}}

    @classmethod
    def load(cls, gate: Gate, number: int, state: Mapping[str, bytes]) -> "Trustee":
        keys = {int(name[5:]): value for name, value in state.items() if name.startswith("keys ")}
        record = {int(round_): bound for round_, bound in json.loads(state.get("record", b"{}")).items()}
        return cls(gate, number, keys, record)
