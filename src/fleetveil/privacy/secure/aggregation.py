"""Secure aggregation with dropouts (Bonawitz et al., 2017), on ML-KEM secrets and ChaCha20 masks.

Set-up gives each pair of neighbours a secret. A round then has five exchanges:

    shares     up    Shares of a self-mask seed and of an escrow key; the pair seeds, under that key
    roster     down  Who shared
    upload     up    The vector, with its self mask and a pair mask for each neighbour on the roster
    survivors  down  Who uploaded, and the shares meant for the recipient
    unmask     up    For a survivor the share of its self mask, for a dropout that of its escrow key

The RSU is honest but curious. Where cryptography is counted, every letter has its real size and every
decision is the same, but payloads are zeros and the vectors go through `Party.bypass`.
"""

import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, compress, pairwise

import numpy as np

from fleetveil.crypto import shamir
from fleetveil.crypto.envelope import Rejected
from fleetveil.crypto.keys import KEY_BYTES, TAG_BYTES, decrypt, derive, encrypt, unwrap, wrap, wrapped_bytes
from fleetveil.crypto.masks import mask_sum
from fleetveil.privacy.protocol import EVERYONE, RSU, Letters, Party, Upload
from fleetveil.privacy.secure import packing
from fleetveil.privacy.secure.graph import Graph

_WRAP = wrapped_bytes(KEY_BYTES)
_SHARE = shamir.SHARE_BYTES
_PARCEL = 2 * _SHARE + TAG_BYTES


def piece(payload: bytes, at: int, size: int) -> bytes:
    return payload[at * size : (at + 1) * size]


def to_bitmap(members: Sequence[int], chosen: Collection[int]) -> bytes:
    return np.packbits([member in chosen for member in members]).tobytes()


@dataclass(frozen=True, eq=False)
class Aggregation:
    """One group's protocol. A vector is (stages, dimensions), with a modulus for each stage."""

    graph: Graph
    threshold: int  # Shares that recover a secret.
    least_survivors: int
    colluders: int
    dimensions: int
    moduli: tuple[int, ...]  # Powers of one radix, so that the largest is a multiple of each.

    @cached_property
    def column(self) -> np.ndarray:
        return np.array(self.moduli)[:, None]

    @cached_property
    def stage_bytes(self) -> list[int]:
        return [packing.packed_bytes(self.dimensions, modulus) for modulus in self.moduli]

    @cached_property
    def _bitmap_bytes(self) -> int:
        return (len(self.graph.members) + 7) // 8

    # Set-up

    def keys_bytes(self, me: int) -> int:
        return _WRAP * sum(other > me for other in self.graph.neighbours[me])

    def send_keys(self, client: Party) -> bytes:
        me, wraps = client.me, []
        if client.bypass is not None:
            return bytes(self.keys_bytes(me))
        for other in self.graph.neighbours[me]:
            if other > me:
                secret = client.state[f"pair {other}"] = client.rng.bytes(KEY_BYTES)
                wraps.append(wrap(secret, client.public.kem_keys[other], self._pair(client, other)))
        return b"".join(wraps)

    def forward_keys(self, sent: Letters) -> Letters:
        forwarded: dict[int, list[bytes]] = {}
        for me in sorted(sent):
            for at, other in enumerate(u for u in self.graph.neighbours[me] if u > me):
                forwarded.setdefault(other, []).append(piece(sent[me], at, _WRAP))
        return {me: b"".join(wraps) for me, wraps in forwarded.items()}

    def receive_keys(self, client: Party, payload: bytes) -> None:
        if client.bypass is None and client.kem:
            for at, other in enumerate(u for u in self.graph.neighbours[client.me] if u < client.me):
                wrapped = piece(payload, at, _WRAP)
                client.state[f"pair {other}"] = unwrap(wrapped, client.kem, self._pair(client, other))

    @staticmethod
    def _pair(client: Party, other: int) -> bytes:
        return struct.pack("!3I", client.public.group, min(client.me, other), max(client.me, other))

    # A round, at a client

    @cached_property
    def shares_bytes(self) -> int:
        return self.graph.degree * (_PARCEL + KEY_BYTES) + TAG_BYTES

    def send_shares(self, client: Party) -> Letters:
        if client.bypass is not None:
            return {RSU: bytes(self.shares_bytes)}
        random = client.rng.spawn(1)[0].bytes  # Apart from the noise, which counting must not shift.
        own, own_shares = shamir.deal(self.graph.degree, self.threshold, random)
        escrow, escrow_shares = shamir.deal(self.graph.degree, self.threshold, random)
        seeds, keys, parcels = {}, {}, []
        for other, at in self.graph.neighbours[client.me].items():
            both = derive(
                client.state[f"pair {other}"], "pair round", client.round.to_bytes(8), 2 * KEY_BYTES
            )
            seeds[other], keys[other] = both[:KEY_BYTES], both[KEY_BYTES:]
            parcels.append(encrypt(keys[other], client.round, client.me, own_shares[at] + escrow_shares[at]))
        client.scratch |= {"self mask": _self_key(own), "pair seeds": seeds, "parcel keys": keys}
        held = encrypt(_escrow_key(escrow), client.round, client.me, b"".join(seeds.values()))
        return {RSU: b"".join(parcels) + held}

    def mask(self, client: Party, vector: np.ndarray) -> bytes | None:
        """Abstains without a roster on which it stands among enough neighbours."""
        if (bitmap := client.inbox.get("roster", {}).get(RSU)) is None:
            return None
        roster = self.members_of(bitmap)
        if client.me not in roster or not self._accepts(bitmap):
            return None
        if client.bypass is not None:
            client.bypass[client.me] = vector
            return bytes(sum(self.stage_bytes))
        seeds = {other: seed for other, seed in client.scratch["pair seeds"].items() if other in roster}
        added = [client.scratch["self mask"], *(seed for other, seed in seeds.items() if other > client.me)]
        taken = [seed for other, seed in seeds.items() if other < client.me]
        masked = (vector + self._masks(added, client.round) - self._masks(taken, client.round)) % self.column
        return b"".join(map(packing.pack, masked, self.moduli))

    def send_unmasking(self, client: Party) -> Letters:
        """It answers once a round, so the RSU never holds both secrets of one client."""
        if (letter := client.inbox.get("survivors", {}).get(RSU)) is None:
            return {}
        size = self._bitmap_bytes
        roster, survivors, parcels = letter[:size], letter[size : 2 * size], letter[2 * size :]
        if not self._accepts(survivors):
            return {}
        if client.bypass is not None:
            return {RSU: bytes(len(parcels) // _PARCEL * _SHARE)}
        alive, answers = self.members_of(survivors), []
        for at, other in enumerate(self._present(roster)[client.me]):
            both = decrypt(
                client.scratch["parcel keys"][other], client.round, other, piece(parcels, at, _PARCEL)
            )
            answers.append(piece(both, other not in alive, _SHARE))
        return {RSU: b"".join(answers)}

    # A round, at the RSU

    def check_shares(self, rsu: Party, sender: int, payload: bytes) -> None:
        if len(payload) != self.shares_bytes:
            raise Rejected("malformed")

    def send_roster(self, rsu: Party) -> Letters:
        bitmap = self._bitmap(rsu, "shares")
        return {EVERYONE: bitmap} if self._accepts(bitmap) else {}

    def add_upload(self, rsu: Party, sender: int, payload: bytes) -> None:
        if sender not in rsu.inbox.get("shares", {}) or len(payload) != sum(self.stage_bytes):
            raise Rejected("malformed")
        vector = self.unpack(payload) if rsu.bypass is None else rsu.bypass[sender]
        rsu.scratch["masked sum"] = rsu.scratch.get("masked sum", 0) + vector

    def unpack(self, payload: bytes, stages: int | None = None) -> np.ndarray:
        spans = zip(pairwise(accumulate(self.stage_bytes, initial=0)), self.moduli[:stages], strict=False)
        return np.array([packing.unpack(payload[a:b], self.dimensions, modulus) for (a, b), modulus in spans])

    def send_survivors(self, rsu: Party) -> Letters:
        """To all on the roster, since one whose upload was lost can still help to unmask."""
        roster, survivors = self._bitmap(rsu, "shares"), self._bitmap(rsu, Upload.name)
        if not self._accepts(survivors):
            return {}
        shares, places, letters = rsu.inbox["shares"], self.graph.neighbours, {}
        for me, others in self._present(roster).items():
            if rsu.bypass is None:
                parcels = b"".join(piece(shares[other], places[other][me], _PARCEL) for other in others)
            else:
                parcels = bytes(len(others) * _PARCEL)
            letters[me] = roster + survivors + parcels
        return letters

    def check_unmasking(self, rsu: Party, sender: int, payload: bytes) -> None:
        if "present" not in rsu.scratch:
            rsu.scratch["present"] = self._present(self._bitmap(rsu, "shares"))
        present = rsu.scratch["present"]
        if sender not in present or len(payload) != len(present[sender]) * _SHARE:
            raise Rejected("malformed")

    def total(self, rsu: Party) -> np.ndarray | None:
        """The survivors' sum of vectors, in residues, or None if a needed secret has too few shares."""
        if "total" not in rsu.scratch:
            rsu.scratch["total"] = self._unmask(rsu) if rsu.inbox.get("unmask") else None
        total: np.ndarray | None = rsu.scratch["total"]
        return total

    def _unmask(self, rsu: Party) -> np.ndarray | None:
        answers, uploads, graph = rsu.inbox["unmask"], rsu.inbox[Upload.name], self.graph.neighbours
        present = self._present(self._bitmap(rsu, "shares"))
        needed = [
            me for me, others in present.items() if me in uploads or not uploads.keys().isdisjoint(others)
        ]
        everyone = len(answers) == len(present)
        helpers = {me: present[me].keys() if everyone else present[me].keys() & answers for me in needed}
        if any(len(own) < self.threshold for own in helpers.values()):
            return None
        total = (
            rsu.scratch["masked sum"]
            if "masked sum" in rsu.scratch
            else sum(map(self.unpack, uploads.values()))
        )
        if rsu.bypass is not None:
            return np.asarray(total % self.column)
        added: list[bytes] = []
        taken: list[bytes] = []
        for me in needed:
            holders = sorted(helpers[me])[: self.threshold]
            secret = shamir.recover(
                [graph[me][u] for u in holders], [piece(answers[u], present[u][me], _SHARE) for u in holders]
            )
            if me in uploads:
                added.append(_self_key(secret))
                continue
            held = rsu.inbox["shares"][me][self.graph.degree * _PARCEL :]
            seeds = decrypt(_escrow_key(secret), rsu.round, me, held)
            for other, at in graph[me].items():
                if other in uploads:
                    (added if me > other else taken).append(piece(seeds, at, KEY_BYTES))
        return np.asarray(
            (total - self._masks(added, rsu.round) + self._masks(taken, rsu.round)) % self.column
        )

    def _masks(self, keys: Sequence[bytes], round_: int) -> np.ndarray:
        count = len(self.moduli) * self.dimensions
        return mask_sum(keys, round_, 0, count, max(self.moduli)).reshape(len(self.moduli), -1)

    def _bitmap(self, rsu: Party, phase: str) -> bytes:
        return to_bitmap(self.graph.members, rsu.inbox.get(phase, {}))

    # Every simulated client asks these of the same bitmap, so the answers are kept.

    @lru_cache(maxsize=8)  # noqa: B019
    def members_of(self, bitmap: bytes) -> frozenset[int]:
        bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=len(self.graph.members))
        return frozenset(compress(self.graph.members, bits))

    @lru_cache(maxsize=8)  # noqa: B019
    def _accepts(self, bitmap: bytes) -> bool:
        chosen = self.members_of(bitmap)
        return len(chosen) >= self.least_survivors and self.graph.hides(chosen, self.colluders)

    @lru_cache(maxsize=8)  # noqa: B019
    def _present(self, roster: bytes) -> dict[int, dict[int, int]]:
        """For each member on the roster, its neighbours on it, with their positions."""
        chosen, graph = self.members_of(roster), self.graph.neighbours
        return {
            me: {u: at for at, u in enumerate(v for v in graph[me] if v in chosen)} for me in sorted(chosen)
        }


def _self_key(secret: bytes) -> bytes:
    return derive(secret, "self mask", b"")


def _escrow_key(secret: bytes) -> bytes:
    return derive(secret, "escrow", b"")
