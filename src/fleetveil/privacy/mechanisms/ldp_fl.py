"""One private bit a parameter (CPQ section 3.1). CPQ changes only where the thresholds come from."""

import math

import numpy as np

from fleetveil.privacy.budget import Budgeted
from fleetveil.privacy.events import Claim, RevealedBits
from fleetveil.privacy.pairing import GRID
from fleetveil.privacy.protocol import MECHANISMS, Party, Public


@MECHANISMS.register
class LdpFl(Budgeted):
    """One unbiased bit a parameter, from each vehicle's own randomness."""

    name = "ldp_fl"
    revision = 1

    @property
    def level(self) -> float:
        """r·α(ε_p), the size of a decoded bit (CPQ eq. 2 and 3)."""
        return self.clip / math.tanh(self.parameter_epsilon / 2)

    def probability(self, update: np.ndarray) -> np.ndarray:
        """q(w) of CPQ eq. 2, kept inside [q₋, q₊] on the thresholds' grid whatever the rounding."""
        least = min((math.ceil(1 / (1 + math.exp(self.parameter_epsilon)) / GRID) + 4) * GRID, 0.5)
        return np.clip(0.5 + self.bound(update) / (2 * self.level), least, 1 - least)

    def thresholds(self, client: Party) -> np.ndarray:
        return client.rng.random(client.public.parameters)

    def payload_bytes(self, parameters: int) -> int:
        return (parameters + 7) // 8

    def encode(self, client: Party, update: np.ndarray) -> bytes:
        return np.packbits(self.thresholds(client) < self.probability(update)).tobytes()

    def reconstruct(self, public: Public, payload: bytes) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(payload, dtype=np.uint8), count=public.parameters)
        return (2 * bits.view(np.int8) - 1) * np.float32(self.level)

    def claim(self, public: Public) -> Claim:
        epsilon = self.parameter_epsilon
        return Claim.independent(RevealedBits(epsilon, 0.0, public.parameters), self.delta, epsilon)
