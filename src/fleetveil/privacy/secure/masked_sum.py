"""The real back end of secure aggregation: ML-KEM secrets, Shamir shares and ChaCha20 masks."""

import struct
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fleetveil.crypto import shamir
from fleetveil.crypto.keys import KEY_BYTES, decrypt, derive, encrypt, unwrap, wrap
from fleetveil.crypto.masks import mask_sum
from fleetveil.crypto.shamir import SHARE_BYTES
from fleetveil.privacy.protocol import Party, Upload
from fleetveil.privacy.secure.aggregation import PARCEL_BYTES, WRAPPED_SECRET_BYTES, Aggregation, piece


class MaskedAggregation(Aggregation):
    """Each upload has a self mask, and pair masks that the earlier neighbour adds and the later subtracts."""

    def send_keys(self, client: Party) -> bytes:
        wrapped = []
        for other in self.graph.later_neighbours(client.me):
            secret = client.rng.bytes(KEY_BYTES)
            client.state[f"pair {other}"] = secret
            wrapped.append(wrap(secret, client.public.kem_keys[other], _pair_context(client, other)))
        return b"".join(wrapped)

    def receive_keys(self, client: Party, payload: bytes) -> None:
        assert client.kem is not None, "every client has ML-KEM keys"
        for at, other in enumerate(self.graph.earlier_neighbours(client.me)):
            wrapped = piece(payload, at, WRAPPED_SECRET_BYTES)
            client.state[f"pair {other}"] = unwrap(wrapped, client.kem, _pair_context(client, other))

    def _deal_shares(self, client: Party) -> bytes:
        # A stream of its own leaves the noise the same under both back ends.
        random = client.rng.spawn(1)[0].bytes
        self_secret, self_shares = shamir.deal(self.graph.degree, self.threshold, random)
        escrow_secret, escrow_shares = shamir.deal(self.graph.degree, self.threshold, random)
        pair_seeds = {}
        parcel_keys = {}
        parcels = []
        for other, at in self.graph.neighbours[client.me].items():
            pair_secret = client.state[f"pair {other}"]
            derived = derive(pair_secret, "pair round", client.round.to_bytes(8), 2 * KEY_BYTES)
            pair_seeds[other] = derived[:KEY_BYTES]
            parcel_keys[other] = derived[KEY_BYTES:]
            shares = self_shares[at] + escrow_shares[at]
            parcels.append(encrypt(parcel_keys[other], client.round, client.me, shares))
        client.scratch["self mask"] = _self_mask_key(self_secret)
        client.scratch["pair seeds"] = pair_seeds
        client.scratch["parcel keys"] = parcel_keys
        in_escrow = encrypt(
            _escrow_key(escrow_secret), client.round, client.me, b"".join(pair_seeds.values())
        )
        return b"".join(parcels) + in_escrow

    def _mask(self, client: Party, vector: np.ndarray, roster: Collection[int]) -> bytes:
        added = [client.scratch["self mask"]]
        subtracted = []
        for other, seed in client.scratch["pair seeds"].items():
            if other not in roster:
                continue
            if client.me < other:
                added.append(seed)
            else:
                subtracted.append(seed)
        masked = vector + self._masks(added, client.round) - self._masks(subtracted, client.round)
        return self.pack(masked % self.moduli_column)

    def _uploaded_vector(self, sender: int, payload: bytes) -> np.ndarray:
        return self.unpack(payload)

    def _parcels_for(self, rsu: Party, recipient: int, senders: Collection[int]) -> bytes:
        shares = rsu.inbox["shares"]
        positions = self.graph.neighbours
        return b"".join(
            piece(shares[sender], positions[sender][recipient], PARCEL_BYTES) for sender in senders
        )

    def _reveal_shares(self, client: Party, roster: bytes, survivors: bytes, parcels: bytes) -> bytes:
        uploaded = self.members_of(survivors)
        revealed = []
        for other, at in self._neighbours_on(roster)[client.me].items():
            key = client.scratch["parcel keys"][other]
            shares = decrypt(key, client.round, other, piece(parcels, at, PARCEL_BYTES))
            self_share, escrow_share = shares[:SHARE_BYTES], shares[SHARE_BYTES:]
            revealed.append(self_share if other in uploaded else escrow_share)
        return b"".join(revealed)

    def _remove_masks(
        self, rsu: Party, masked_sum: np.ndarray, helpers: Mapping[int, Collection[int]]
    ) -> np.ndarray:
        survivors = rsu.inbox[Upload.name]
        added = []
        subtracted = []
        for client, holders in helpers.items():
            secret = self._recover_secret(rsu, client, holders)
            if client in survivors:
                added.append(_self_mask_key(secret))
                continue
            # This client dropped out, so its neighbours' pair masks did not cancel.
            in_escrow = rsu.inbox["shares"][client][self.graph.degree * PARCEL_BYTES :]
            pair_seeds = decrypt(_escrow_key(secret), rsu.round, client, in_escrow)
            for other, at in self.graph.neighbours[client].items():
                if other not in survivors:
                    continue
                if other < client:
                    added.append(piece(pair_seeds, at, KEY_BYTES))
                else:
                    subtracted.append(piece(pair_seeds, at, KEY_BYTES))
        return np.asarray(masked_sum - self._masks(added, rsu.round) + self._masks(subtracted, rsu.round))

    def _recover_secret(self, rsu: Party, client: int, holders: Collection[int]) -> bytes:
        """Return the one secret of this client of which these neighbours revealed their shares."""
        chosen = sorted(holders)[: self.threshold]
        answers = rsu.inbox["unmask"]
        positions = self._neighbours_at_rsu(rsu)
        shares = [piece(answers[holder], positions[holder][client], SHARE_BYTES) for holder in chosen]
        return shamir.recover([self.graph.neighbours[client][holder] for holder in chosen], shares)

    def _masks(self, keys: Sequence[bytes], round_: int) -> np.ndarray:
        """Return the sum of the masks under these keys, in the shape of a vector."""
        stages = len(self.moduli)
        return mask_sum(keys, round_, 0, stages * self.dimensions, max(self.moduli)).reshape(stages, -1)


def _pair_context(client: Party, other: int) -> bytes:
    return struct.pack("!3I", client.public.group, min(client.me, other), max(client.me, other))


def _self_mask_key(secret: bytes) -> bytes:
    return derive(secret, "self mask", b"")


def _escrow_key(secret: bytes) -> bytes:
    return derive(secret, "escrow", b"")
