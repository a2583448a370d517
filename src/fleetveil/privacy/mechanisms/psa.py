"""Progressive-resolution secure aggregation: one upload, whose stages the trustees release one by one."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.crypto.keys import KEY_BYTES, unwrap, wrap, wrapped_bytes
from fleetveil.privacy import rdp
from fleetveil.privacy.accounting import round_up
from fleetveil.privacy.events import Claim, Concentrated, Variant
from fleetveil.privacy.protocol import (
    FIRST_TRUSTEE,
    MECHANISMS,
    RSU,
    Letters,
    Party,
    Phase,
    Public,
    Upload,
)
from fleetveil.privacy.secure import design, digits, packing
from fleetveil.privacy.secure.aggregation import piece, to_bitmap
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.privacy.secure.distributed import Staged
from fleetveil.privacy.secure.gate import STAND_IN, Gate, Refused, Trustee

_PAD_KEYS = "pad keys"
_gate = lru_cache(maxsize=64)(Gate)


@MECHANISMS.register
class Psa(Staged):
    """A secure sum for each stage of the update's digits, sealed until a quorum of trustees releases it."""

    name = "psa"
    revision = 1

    stages: int | list[int] = 2
    """Resolutions served: their number, or each one's layers from coarse to fine, as `[1,3]`."""
    trustees: int = Field(default=5, ge=1, le=9)
    """n."""
    quorum: int = Field(default=3, ge=1)
    """t: the trustees that it takes to open a stage. More than half of them."""

    @model_validator(mode="after")
    def _quorums_overlap(self) -> Self:
        if not self.trustees / 2 < self.quorum <= self.trustees:
            raise ValueError("quorum must be more than half of trustees, and at most all")
        return self

    def symbol_stages(self) -> list[Stage]:
        return digits.partition(self.radix, self.widths)

    def noise_shape(self, domain: Domain) -> list[float]:
        return design.least_variance_shape(domain, self.symbol_stages())

    def stages_opened(self) -> int:
        return self.training_resolution

    def claim(self, public: Public) -> Claim:
        """A sealed stage adds nothing (PSA Proposition 1), so only the opened ones compose (Theorem 3)."""
        scheme = self.scheme(public)
        whole = self.event(scheme.domain, scheme.scales, scheme.honest)
        observer = "the RSU, once every stage is released or a quorum of trustees helps it"
        return replace(super().claim(public), variants={"all_stages": Variant(whole, observer)})

    def epsilon_after(self, public: Public, uploads: int, resolutions: Sequence[int]) -> float:
        """The run's ε once some rounds have been opened up to these resolutions."""
        scheme, opened = self.scheme(public), self.training_resolution

        def rho(resolution: int) -> float:
            return design.gaussian_event(
                scheme.domain, scheme.stages[:resolution], scheme.scales[:resolution], scheme.honest
            ).rho

        total = uploads * rho(opened) + sum(rho(max(finest, opened)) - rho(opened) for finest in resolutions)
        return round_up(rdp.epsilon(Concentrated(total), 1, self.delta))

    def gate(self, public: Public) -> Gate:
        sums = self.scheme(public).aggregation
        return _gate(self.trustees, self.quorum, sums.least_survivors, sums.dimensions, sums.moduli)

    def trustee_ids(self) -> Sequence[int]:
        return range(FIRST_TRUSTEE, FIRST_TRUSTEE - self.trustees, -1)

    def points(self, public: Public, sums: np.ndarray) -> np.ndarray:
        """The sum of the survivors' points at the resolution of these opened stages (PSA eq. 9)."""
        return np.asarray([stage.step for stage in self.scheme(public).stages[: len(sums)]] @ sums)

    def unseal(
        self, public: Public, sealed: np.ndarray, first: int, tokens: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """PSA eq. 16, for the stages from `first` on."""
        moduli = self.scheme(public).aggregation.column[first : first + len(sealed)]
        return digits.centred(sealed - self.gate(public).aggregate_pad(tokens), moduli)

    # Set-up: each client's pad keys go to the trustees, after its neighbours' secrets in the same letter.

    def _wrap_bytes(self, public: Public) -> int:
        return wrapped_bytes(KEY_BYTES * len(self.gate(public).sets_of(0)))

    def keys_bytes(self, public: Public, sender: int) -> int:
        return super().keys_bytes(public, sender) + self.trustees * self._wrap_bytes(public)

    def send_keys(self, client: Party) -> Letters:
        public, gate = client.public, self.gate(client.public)
        if client.bypass is not None:
            return {RSU: bytes(self.keys_bytes(public, client.me))}
        keys = client.state[_PAD_KEYS] = gate.new_keys(client.rng.bytes)
        wraps = [
            wrap(gate.keys_for(at, keys), public.kem_keys[trustee], _bound_to(public, client.me, trustee))
            for at, trustee in enumerate(self.trustee_ids())
        ]
        return {RSU: super().send_keys(client)[RSU] + b"".join(wraps)}

    def forward_keys(self, rsu: Party) -> Letters:
        letters, gate, size = (
            dict(super().forward_keys(rsu)),
            self.gate(rsu.public),
            self._wrap_bytes(rsu.public),
        )
        if rsu.bypass is not None:
            rsu.bypass[STAND_IN] = rsu.state[_PAD_KEYS] = gate.new_keys(rsu.rng.bytes)
        wraps = [rsu.inbox["KEYS"][me][-self.trustees * size :] for me in rsu.public.members]
        for at, trustee in enumerate(self.trustee_ids()):
            letters[trustee] = b"".join(piece(own, at, size) for own in wraps)
        return letters

    def receive_keys(self, party: Party, sender: int, payload: bytes) -> None:
        if party.me > FIRST_TRUSTEE:
            return super().receive_keys(party, sender, payload)
        trustee, public = self.trustee(party), party.public
        if party.bypass is not None:
            trustee.keys[STAND_IN] = trustee.gate.keys_for(trustee.number, party.bypass[STAND_IN])
        elif party.kem:
            for at, me in enumerate(public.members):
                wrapped = piece(payload, at, self._wrap_bytes(public))
                trustee.keys[me] = unwrap(wrapped, party.kem, _bound_to(public, me, party.me))
        party.state = trustee.dump()
        return None

    # A round: secure aggregation of padded symbols, then the trustees' tokens.

    def encode(self, client: Party, update: np.ndarray) -> bytes | None:
        symbols = self.symbols(client, update)
        if client.bypass is None:
            symbols = symbols + self.gate(client.public).pad(client.state[_PAD_KEYS], client.round)
        return self.scheme(client.public).aggregation.mask(client, symbols)

    def round_phases(self) -> Sequence[Phase | Upload]:
        gate = Phase("request", self._request, by="rsu"), Phase("tokens", self._token, by="trustees")
        return *super().round_phases(), *gate

    def _request(self, rsu: Party) -> Letters:
        if self.scheme(rsu.public).aggregation.total(rsu) is None:
            return {}
        # Every trustee is asked, so that each one's record binds the round.
        return dict.fromkeys(self.trustee_ids(), to_bitmap(rsu.public.members, rsu.inbox[Upload.name]))

    def trustee(self, party: Party) -> Trustee:
        return Trustee.load(self.gate(party.public), FIRST_TRUSTEE - party.me, party.state)

    def _token(self, party: Party) -> Letters:
        if (request := party.inbox.get("request", {}).get(RSU)) is None:
            return {}
        trustee, sums, opened = (
            self.trustee(party),
            self.scheme(party.public).aggregation,
            self.stages_opened(),
        )
        survivors = sorted(sums.members_of(request))
        try:
            trustee.admit(party.round, survivors)
        except Refused:
            return {}
        party.state = trustee.dump()
        if party.bypass is not None:
            return {RSU: bytes(len(trustee.gate.sets_of(0)) * sum(sums.stage_bytes[:opened]))}
        token = trustee.token(party.round, survivors, range(opened))
        return {RSU: b"".join(packed for part in token for packed in map(packing.pack, part, sums.moduli))}

    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray | None:
        public, opened, letters = rsu.public, self.stages_opened(), rsu.inbox.get("tokens", {})
        gate, sums = self.gate(public), self.scheme(public).aggregation
        if len(letters) < self.quorum:
            return None
        if rsu.bypass is not None:
            released = digits.centred(total[:opened], sums.column[:opened])
            total = (total + gate.pad(rsu.state[_PAD_KEYS], rsu.round)) % sums.column
        else:
            size, tokens = sum(sums.stage_bytes[:opened]), {}
            for trustee in sorted(letters)[: self.quorum]:
                parts = (piece(letters[trustee], at, size) for at in range(len(gate.sets_of(0))))
                tokens[FIRST_TRUSTEE - trustee] = np.array([sums.unpack(part, opened) for part in parts])
            released = self.unseal(public, total[:opened], 0, tokens)
        compact = np.min_scalar_type(-max(sums.moduli))
        rsu.scratch["sealed"] = {"opened": released.astype(compact), "sealed": total[opened:].astype(compact)}
        return self.points(public, released)


def _bound_to(public: Public, client: int, trustee: int) -> bytes:
    return b"pad" + struct.pack("!IIi", public.group, client, trustee)
