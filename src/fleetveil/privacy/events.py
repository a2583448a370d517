"""Frozen statements of what an upload releases. Mechanisms make them; accountants consume them.

Unless a `Variant` says otherwise, adjacency is replacement: any clipped update of one client against any
other, with participation and every other client's input held fixed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from fleetveil.privacy.losses import Losses, envelope

ADJACENCY = "one client's update replaced by any other; participation and the others' inputs fixed"


class Event(ABC):
    """One upload, as seen by an RSU that reads every payload."""

    @abstractmethod
    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """An upper bound on the Rényi divergence at each order above 1."""

    def losses(self) -> Losses | None:
        """Of one pair that dominates the upload for all neighbouring inputs, in either order, if known."""
        return None

    def pure_epsilon(self) -> float:
        """The ε that holds with δ = 0."""
        return math.inf


@dataclass(frozen=True)
class Bits(Event):
    """`count` independent coordinates, each with few outcomes and a worst case at the interval's ends."""

    epsilon: float
    mixing: float
    count: int

    @abstractmethod
    def law(self, high: bool) -> np.ndarray:
        """One coordinate's outcomes, with the client's input at the high or the low end."""

    @property
    def ends(self) -> tuple[float, float]:
        """q₋ and q₊."""
        return 1 / (1 + math.exp(self.epsilon)), 1 / (1 + math.exp(-self.epsilon))

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """m·d_ν of CPQ Theorem 3."""
        low, high, excess = np.log(self.law(False)), np.log(self.law(True)), orders[:, None] - 1
        log_sum = np.maximum(
            np.logaddexp.reduce(high + excess * (high - low), axis=1),
            np.logaddexp.reduce(low + excess * (low - high), axis=1),
        )
        # The sum is near 1 at small orders, where its rounding error must count against us.
        return self.count * (log_sum + 1e-15) / (orders - 1)

    def pure_epsilon(self) -> float:
        return self.count * float(np.abs(np.log(self.law(True) / self.law(False))).max()) * (1 + 1e-12)

    def directions(self) -> tuple[Losses, Losses]:
        """One coordinate, for a neighbour that moves it down and for one that moves it up."""
        low, high = self.law(False), self.law(True)
        losses = np.log(high / low)
        deviation, largest = math.sqrt(high @ (losses - high @ losses) ** 2), np.abs(losses).max()
        step = largest / math.ceil(min(30 * largest / max(deviation, 1e-300), 500))
        return Losses.from_pair(high, low, step), Losses.from_pair(low, high, step)

    def losses(self) -> Losses:
        """A neighbour may move any k coordinates down and the rest up, so this covers every k.

        Within a span of k, the coordinates in doubt take a pair that dominates both directions. That
        pair is loose, so the spans are short, and shortest at the ends, where the worst k usually is.
        """
        down, up = self.directions()
        if np.array_equal(self.law(True), self.law(False)[::-1]):  # The directions mirror each other.
            return envelope([[(down, self.count)]])
        first = min(down.first, up.first)
        grid = np.arange(first, 2 - first) * down.step
        either = Losses.from_curve(down.step, first, np.maximum(down.deltas(grid), up.deltas(grid)))
        return envelope([[(down, a), (up, self.count - b), (either, b - a)] for a, b in _spans(self.count)])


def _spans(count: int) -> Iterator[tuple[int, int]]:
    """Closed ranges that cover 0 to `count`."""
    start = 0
    while start <= count // 2:
        end = min(start + min(start // 2, count // 48), count // 2)
        yield from [(start, end), (count - end, count - start)]
        start = end + 1


@dataclass(frozen=True)
class PairedBits(Bits):
    """CPQ-λ with the pairings revealed, for partners whose λ have the geometric mean `mixing`."""

    def law(self, high: bool) -> np.ndarray:
        """[00, 01, 10, 11] of CPQ eq. D.1, with the partner at the high end.

        Flipping all bits maps the partner's low end to its high end, so that case needs no other law.
        """
        not_z, z = self.ends
        u, not_u = (z, not_z) if high else (not_z, z)
        independent = np.array([not_u * not_z, not_u * z, u * not_z, u * z])
        # Written without subtracting near-equal terms, so that tiny probabilities stay accurate.
        coupled = np.array([0, not_u, not_z, u - not_z]) if high else np.array([0, z, not_z, 0])
        return (1 - self.mixing**2) * independent + self.mixing**2 * coupled


@dataclass(frozen=True)
class RevealedBits(Bits):
    """Bits whose shared threshold V is revealed, which covers any way of correlating the vehicles.

    Given V, a bit is 1 with probability λ·1{V < q} + (1 − λ)·q (proof of CPQ Theorem 2b). λ = 0 is LDP-FL.
    """

    def law(self, high: bool) -> np.ndarray:
        """[0, 1] for V below q₋, between q₋ and q₊, and above q₊."""
        low_q, high_q = self.ends
        private = np.array([low_q, high_q] if high else [high_q, low_q])
        shared = np.array([[0, 1], [not high, high], [1, 0]])
        where = np.array([[low_q], [math.tanh(self.epsilon / 2)], [low_q]])
        return np.ravel(where * (self.mixing * shared + (1 - self.mixing) * private))


@dataclass(frozen=True)
class GaussianNoise(Event):
    """`count` coordinates, each with noise of `multiplier` times its sensitivity."""

    multiplier: float
    count: int

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """CPQ eq. D.7."""
        return self.count * orders / (2 * self.multiplier**2)

    def losses(self) -> Losses:
        from dp_accounting.pld.privacy_loss_mechanism import GaussianPrivacyLoss

        # The sensitivity is passed outright: the library's accountants disagree on doubling it.
        shift = math.sqrt(self.count) / self.multiplier
        step = shift / 500
        first = math.floor((shift**2 / 2 - 8 * shift) / step)
        curve = GaussianPrivacyLoss(1.0, sensitivity=shift).get_delta_for_epsilon(
            (first + np.arange(8000)) * step
        )
        return Losses.from_curve(step, first, np.asarray(curve))


@dataclass(frozen=True)
class LaplaceNoise(Event):
    """`count` coordinates, each with noise of scale sensitivity / `epsilon`."""

    epsilon: float
    count: int

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """CPQ eq. D.6."""
        share = orders / (2 * orders - 1)
        rest = np.log((orders - 1) / (2 * orders - 1)) - orders * self.epsilon
        return (
            self.count
            * (np.logaddexp(np.log(share) + (orders - 1) * self.epsilon, rest) + 1e-15)
            / (orders - 1)
        )

    def pure_epsilon(self) -> float:
        return self.count * self.epsilon

    def losses(self) -> Losses:
        rungs = math.ceil(40 * max(self.epsilon, 1))
        step = self.epsilon / rungs
        curve = -np.expm1((np.arange(-rungs, rungs + 1) - rungs) * step / 2)  # δ(ε) = 1 − e^((ε − ε_p)/2)
        return envelope([[(Losses.from_curve(step, -rungs, curve), self.count)]])


@dataclass(frozen=True)
class Concentrated(Event):
    """A release that is ρ-zCDP."""

    rho: float

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        return self.rho * orders


@dataclass(frozen=True)
class SkellamNoise(Event):
    """An integer vector with Skellam noise of `variance` on each coordinate."""

    variance: float
    l2: float
    l1: float

    def renyi(self, orders: np.ndarray) -> np.ndarray:
        """Agarwal, Kairouz and Liu (2021), Corollary 3.6. It is for whole orders, so each is rounded up."""
        whole, mu = np.ceil(orders), self.variance
        extra = np.minimum(((2 * whole - 1) * self.l2**2 + 6 * self.l1) / (4 * mu**2), 3 * self.l1 / (2 * mu))
        return np.asarray(whole * self.l2**2 / (2 * mu) + extra)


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
class Variant:
    """The run under another adjacency or observer."""

    upload: Event
    observer: str
    adjacency: str = ADJACENCY


class StageDesign(TypedDict):
    """One stage of a secure sum. Its sensitivity and noise are in the stage's own steps."""

    layers: int
    step: int
    sensitivity_steps: float
    noise_steps: float
    tau: float | None  # τ of PSA eq. 30, which only discrete Gaussian noise has.
    margin: int


class SumDesign(TypedDict, total=False):
    """The quantities from which a secure sum's noise was derived. It is empty for any other mechanism."""

    honest_survivors: int
    dimensions: int
    payload_bits: float  # For each parameter.
    stages: list[StageDesign]


@dataclass(frozen=True)
class Claim:
    """A mechanism's promise. What it leaves out has no bound."""

    upload: Event | None = None
    delta: float | None = None  # For the figures per upload and per run.
    eps_parameter: float = math.inf  # One parameter's output, alone. NaN where nobody sees one.
    eps_pair: float = math.inf  # That output beside a known partner's, or beside all others'.
    eps_peer: float = math.inf  # That output, to a group member who knows the shared value.
    delta_parameter: float = 0.0  # For those three.
    note: str = ""
    upload_to_peer: Event | None = None  # The upload, as a group member who knows the shared values sees it.
    variants: Mapping[str, Variant] = field(default_factory=dict)  # Reported as `eps_run_NAME`.
    design: SumDesign = field(default_factory=lambda: SumDesign())

    @classmethod
    def independent(
        cls, upload: Event, delta: float, epsilon: float, delta_parameter: float = 0.0
    ) -> "Claim":
        """Nothing is shared, so neither another's output nor a peer's knowledge adds anything."""
        return cls(upload, delta, epsilon, epsilon, epsilon, delta_parameter, upload_to_peer=upload)
