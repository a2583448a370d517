"""Correlated private quantization: LDP-FL with complementary thresholds in hidden pairs."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fleetveil.errors import InputError
from fleetveil.privacy import group_key
from fleetveil.privacy.events import Claim, PairedBits, pair_view_epsilon, peer_epsilon
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.pairing import GRID, fleet_thresholds
from fleetveil.privacy.protocol import MECHANISMS, Party, Phase, Public


@MECHANISMS.register
class Cpq(LdpFl):
    """One bit a parameter, with partners' errors cancelling. It has no finite ε against the RSU."""

    name = "cpq"
    revision = 1

    @property
    def shared_share(self) -> float:
        """λ: how often a vehicle takes the shared threshold and not a private one."""
        return 1.0

    def check(self, clients: int) -> None:
        if clients < 2:
            raise InputError(f"mechanism={self.name} pairs vehicles. Set federation.clients to 2 or more.")

    def setup_phases(self) -> Sequence[Phase]:
        return group_key.PHASES

    def shared_thresholds(self, client: Party) -> np.ndarray:
        public = client.public
        secret, context = group_key.agreed_secret(client), group_key.epoch_context(public)
        everyone = fleet_thresholds(secret, context, public.members, client.round, public.parameters)
        return everyone[public.members.index(client.me)]

    def thresholds(self, client: Party) -> np.ndarray:
        """CPQ eq. 9. The coin and the private threshold never come from the group secret."""
        shared = self.shared_thresholds(client)
        private, coin = client.rng.random((2, len(shared)))
        return np.where((coin < self.shared_share) & ~np.isnan(shared), shared, private)

    def claim(self, public: Public) -> Claim:
        mixing = self.shared_share
        if mixing == 1:
            return Claim(
                delta=self.delta,
                eps_parameter=self.epsilon,
                note="With λ = 1 partners' bits can cancel exactly, so some counts of ones are possible for "
                "one input and impossible for another. No finite ε holds against the RSU, even with hidden "
                "pairings. Use cpq_lambda with mixing below 1.",
            )
        # CPQ Theorem 3 reveals the pairings. A missing partner is post-processing, and the odd one out
        # is the case λ = 0, so both stay within it.
        return Claim(
            upload=PairedBits(self.epsilon, mixing, public.parameters),
            delta=self.delta,
            eps_parameter=self.epsilon,
            eps_pair=pair_view_epsilon(self.epsilon, mixing**2),
            eps_peer=peer_epsilon(self.epsilon, mixing),
            note="Every group member knows the shared thresholds. Against a peer, or an RSU that a peer "
            "helps, only ε_C holds.",
        )


@MECHANISMS.register
class CpqLambda(Cpq):
    """CPQ in which each vehicle takes the shared threshold only with probability λ."""

    name = "cpq_lambda"
    revision = 1

    mixing: float = Field(default=0.75, ge=0, le=1)
    """λ. At 0 the mechanism is `ldp_fl`, and at 1 `cpq`."""

    @property
    def shared_share(self) -> float:
        # Rounded down to the coin's grid, so that the claim is about the coin that is really tossed.
        return math.floor(self.mixing / GRID) * GRID
