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
from fleetveil.privacy.secure.digits import centred

STAND_IN = -1  # Where cryptography is counted, this one client pads the whole sum.


class Refused(RunError):
    """A trustee will not release."""


@dataclass(frozen=True)
class Gate:
    """The public parameters of one group's gate, and the arithmetic of its pads."""

    trustees: int
    quorum: int  # More than half, so that two quorums share a trustee, whose record then refuses.
    least_survivors: int
    dimensions: int
    moduli: tuple[int, ...]

    @cached_property
    def sets(self) -> list[tuple[int, ...]]:
        """Return every set of n − t + 1 trustees."""
        return list(combinations(range(self.trustees), self.trustees - self.quorum + 1))

    def sets_of(self, trustee: int) -> list[int]:
        """Return the numbers of the sets that this trustee belongs to."""
        return [at for at, members in enumerate(self.sets) if trustee in members]

    @cached_property
    def sets_per_trustee(self) -> int:
        """Return the number of sets that each trustee belongs to."""
        return len(self.sets_of(0))

    def new_keys(self, random: Callable[[int], bytes] = os.urandom) -> bytes:
        """Return one client's keys for the whole run, with a key for each set."""
        return random(KEY_BYTES * len(self.sets))

    def keys_for(self, trustee: int, keys: bytes) -> bytes:
        """Return the part of a client's keys that this trustee may know."""
        return b"".join(_key(keys, at) for at in self.sets_of(trustee))

    def pad(self, keys: bytes, round_: int) -> np.ndarray:
        """Return one client's pad b (PSA eq. 14). The round and the stage are the streams' nonce."""
        own = [_key(keys, at) for at in range(len(self.sets))]
        return np.array([self.streams(own, round_, stage) for stage in range(len(self.moduli))])

    def streams(self, keys: Sequence[bytes], round_: int, stage: int) -> np.ndarray:
        """Return the sum of one stage's streams under these keys."""
        return mask_sum(keys, round_, stage, self.dimensions, self.moduli[stage])

    def aggregate_pad(self, tokens: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return the survivors' summed pad B (PSA eq. 13), up to the moduli, from tokens by trustee."""
        parts = {}
        for trustee, token in tokens.items():
            for set_number, part in zip(self.sets_of(trustee), token, strict=True):
                parts[set_number] = part
        if len(parts) < len(self.sets):
            raise Refused(f"It takes {self.quorum} of the {self.trustees} trustees to open a stage.")
        return np.asarray(sum(parts.values()))

    def unseal(self, sealed: np.ndarray, first: int, tokens: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return the sums of the sealed stages from `first` on, given a quorum's tokens (PSA eq. 16)."""
        moduli = np.array(self.moduli[first : first + len(sealed)])[:, None]
        return centred(sealed - self.aggregate_pad(tokens), moduli)


def _key(keys: bytes, at: int) -> bytes:
    return keys[at * KEY_BYTES : (at + 1) * KEY_BYTES]


def survivors_digest(survivors: Sequence[int]) -> str:
    """Return the digest by which a record or a ledger names a set of survivors."""
    return hashlib.sha256(json.dumps(sorted(survivors)).encode()).hexdigest()


@dataclass
class Trustee:
    """One trustee's keys, and its record of the rounds that it has answered for."""

    gate: Gate
    number: int
    keys: dict[int, bytes] = field(default_factory=dict)  # The trustee's part of each client's keys.
    record: dict[int, str] = field(default_factory=dict)  # The survivors that each round is bound to.

    def admit(self, round_: int, survivors: Sequence[int]) -> None:
        """Bind the round to these survivors, or raise `Refused`."""
        has_repeats = len(set(survivors)) < len(survivors)
        if has_repeats or len(survivors) < self.gate.least_survivors:
            raise Refused(f"Round {round_} has fewer survivors than the noise was calibrated for.")
        if round_ not in self.record and round_ < max(self.record, default=0):
            raise Refused(f"Round {round_} was passed over, and the trustees do not roll back to it.")
        digest = survivors_digest(survivors)
        bound_to = self.record.setdefault(round_, digest)
        if bound_to != digest:
            raise Refused(f"Round {round_} is bound to another set of survivors.")

    def token(self, round_: int, survivors: Sequence[int], stages: Sequence[int]) -> np.ndarray:
        """Return the survivors' summed streams, with the axes (this trustee's sets, stages, dimensions)."""
        padded_by = [STAND_IN] if STAND_IN in self.keys else survivors
        if any(client not in self.keys for client in padded_by):
            raise Refused(f"Round {round_} names a survivor who never set up keys.")
        self.admit(round_, survivors)
        parts = []
        for at in range(self.gate.sets_per_trustee):
            keys = [_key(self.keys[client], at) for client in padded_by]
            parts.append([self.gate.streams(keys, round_, stage) for stage in stages])
        return np.array(parts)

    def dump(self) -> dict[str, bytes]:
        """Return the record and the keys as a party's state."""
        state = {"record": json.dumps(self.record).encode()}
        for client, keys in self.keys.items():
            state[f"keys {client}"] = keys
        return state

    @classmethod
    def load(cls, gate: Gate, number: int, state: Mapping[str, bytes]) -> "Trustee":
        """Return the trustee that `dump` wrote, or a new one if the state is empty."""
        trustee = cls(gate, number)
        for round_, digest in json.loads(state.get("record", b"{}")).items():
            trustee.record[int(round_)] = digest
        for name, keys in state.items():
            if name.startswith("keys "):
                trustee.keys[int(name.removeprefix("keys "))] = keys
        return trustee
