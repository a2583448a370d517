"""One private bit a parameter (CPQ section 3.1). CPQ changes only where the thresholds come from."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from fleetveil.privacy.events import Claim, PairedBits
from fleetveil.privacy.pairing import GRID
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Party, Public


@MECHANISMS.register
class LdpFl(LocalMechanism):
    """One unbiased bit a parameter, from each vehicle's own randomness."""

    name = "ldp_fl"
    revision = 1

    epsilon: float = Field(default=1.0, gt=0, le=100)
    """ε_p, the budget of one parameter of one upload."""
    clip: float = Field(default=0.02, gt=0)
    """Radius r: each parameter is clipped to within r of the global model's."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """δ of the bounds per upload and per run."""

    def key(self) -> dict[str, Any]:
        # Only the accountant reads δ, so changing it trains nothing again.
        return {name: value for name, value in super().key().items() if name != "delta"}

    @property
    def level(self) -> float:
        """r·α(ε_p), the size of a decoded bit (CPQ eq. 2 and 3)."""
        return self.clip / math.tanh(self.epsilon / 2)

    def bound(self, update: np.ndarray) -> np.ndarray:
        return np.clip(np.nan_to_num(update.astype(np.float64), copy=False), -self.clip, self.clip)

    def probability(self, update: np.ndarray) -> np.ndarray:
        """q(w) of CPQ eq. 2, kept inside [q₋, q₊] on the thresholds' grid whatever the rounding."""
        least = min((math.ceil(1 / (1 + math.exp(self.epsilon)) / GRID) + 2) * GRID, 0.5)
        return np.clip(0.5 + self.bound(update) / (2 * self.level), least, 1 - least)

    def thresholds(self, client: Party) -> np.ndarray:
        return client.rng.random(client.public.parameters)

    def payload_bytes(self, parameters: int) -> int:
        return (parameters + 7) // 8

    def encode(self, client: Party, update: np.ndarray) -> bytes:
        return np.packbits(self.thresholds(client) < self.probability(update)).tobytes()

    def reconstruct(self, public: Public, payload: bytes) -> np.ndarray:
        bits = np.unpackbits(np.frombuffer(payload, dtype=np.uint8), count=public.parameters)
        return (2 * bits.astype(np.float32) - 1) * np.float32(self.level)

    def claim(self, public: Public) -> Claim:
        # Nothing is shared, so neither a partner's bit nor a peer's knowledge adds anything.
        return Claim(
            upload=PairedBits(self.epsilon, 0.0, public.parameters),
            delta=self.delta,
            eps_parameter=self.epsilon,
            eps_pair=self.epsilon,
            eps_peer=self.epsilon,
        )
