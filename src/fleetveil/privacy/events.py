"""Frozen statements of what an upload releases. Mechanisms make them; accountants consume them.

Adjacency is always replacement: any clipped update of one client against any other, with participation
and every other client's input held fixed.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Event(Protocol):
    """One upload, as seen by an RSU that reads every payload."""

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """An upper bound on the Rényi divergence at each order above 1."""

    def pure_epsilon(self) -> float:
        """The ε that holds with δ = 0, or infinity."""


@dataclass(frozen=True)
class PairedBits:
    """`count` bits of CPQ-λ, each beside its partner's, with the pairings revealed. λ = 0 is LDP-FL."""

    epsilon: float
    mixing: float
    count: int

    def joint(self, mine_high: bool, partner_high: bool) -> np.ndarray:
        """The law of a pair's bits, as [00, 01, 10, 11], with both inputs at an end (CPQ eq. D.1)."""
        low, high = 1 / (1 + math.exp(self.epsilon)), 1 / (1 + math.exp(-self.epsilon))
        u, not_u = (high, low) if mine_high else (low, high)
        z, not_z = (high, low) if partner_high else (low, high)
        independent = np.array([not_u * not_z, not_u * z, u * not_z, u * z])
        # Written without subtracting near-equal terms, so that tiny probabilities stay accurate.
        coupled = np.array([max(not_u - z, 0), min(not_u, z), min(u, not_z), max(u - not_z, 0)])
        both_shared = self.mixing**2
        return (1 - both_shared) * independent + both_shared * coupled

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """m·d_ν of CPQ Theorem 3. Flipping all bits maps the partner's low end to its high end."""
        low, high = np.log(self.joint(False, True)), np.log(self.joint(True, True))
        excess = orders[:, None] - 1
        log_sum = np.maximum(
            np.logaddexp.reduce(high + excess * (high - low), axis=1),
            np.logaddexp.reduce(low + excess * (low - high), axis=1),
        )
        # The sum is near 1 at small orders, where its rounding error must count against us.
        return self.count * (log_sum + 1e-15) / (orders - 1)

    def pure_epsilon(self) -> float:
        return self.count * pair_view_epsilon(self.epsilon, self.mixing**2)


def pair_view_epsilon(epsilon: float, both_shared: float) -> float:
    """ε_S of CPQ Theorem 2(b), eq. 13, for μ = λ₁λ₂."""
    if both_shared >= 1:
        return math.inf
    return epsilon + math.log1p(-both_shared / (1 - both_shared) * math.expm1(-2 * epsilon))


def peer_epsilon(epsilon: float, mixing: float) -> float:
    """ε_C of CPQ Theorem 2(b), eq. 14."""
    if mixing >= 1:
        return math.inf
    return epsilon + math.log1p(mixing * math.exp(-epsilon)) - math.log1p(-mixing)


@dataclass(frozen=True)
class Claim:
    """A mechanism's promise. What it leaves out has no bound."""

    upload: Event | None = None
    delta: float | None = None  # For the figures per upload and per run.
    eps_parameter: float = math.inf  # One parameter's output, alone.
    eps_pair: float = math.inf  # That output beside its partner's.
    eps_peer: float = math.inf  # That output, to a group member who knows the shared value.
    note: str = ""
