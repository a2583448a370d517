"""From a budget to each stage's noise and modulus (PSA sections V to VII)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleetveil.privacy import rdp
from fleetveil.privacy.events import Concentrated, Event
from fleetveil.privacy.secure import margins, noise
from fleetveil.privacy.secure.digits import Stage

LEAST_SCALE = 1.5  # Below it, τ outweighs the noise's own term.


@dataclass(frozen=True)
class Domain:
    """Where a scaled update lies, in steps of the finest lattice."""

    dimensions: int  # After padding.
    l2_bound: float  # A.
    reach: int  # c, the bound on a coordinate, which fills the alphabet.

    def sensitivity(self, stage: Stage) -> float:
        # Scaling and rotating round, so the norm is taken as a little longer.
        return stage.sensitivity(self.dimensions, self.l2_bound * (1 + 1e-12), self.reach)


def stage_rho(sensitivity: float, scale: float, honest: int, dimensions: int) -> float:
    """PSA eq. 31, over the order."""
    if honest < 1:
        return math.inf
    return sensitivity**2 / (2 * honest * scale**2) + noise.convolution_correction(scale, honest) * dimensions


def gaussian_event(
    domain: Domain, stages: Sequence[Stage], scales: Sequence[float], honest: int
) -> Concentrated:
    """Stages compose (PSA Theorem 3)."""
    pairs = zip(stages, scales, strict=True)
    return Concentrated(
        sum(stage_rho(domain.sensitivity(s), scale, honest, domain.dimensions) for s, scale in pairs)
    )


def least_variance_shape(domain: Domain, stages: Sequence[Stage]) -> list[float]:
    """PSA eq. 32: each stage's variance in proportion to its sensitivity, here in the stage's own steps."""
    shape = [math.sqrt(domain.sensitivity(stage) / stage.step) for stage in stages]
    return [share / shape[-1] for share in shape]


def layering_ratio(domain: Domain, stages: Sequence[Stage]) -> float:
    """PSA eq. 34."""
    flat = Stage(stages[0].radix, 0, sum(stage.width for stage in stages))
    return (sum(domain.sensitivity(stage) * stage.step for stage in stages) / domain.sensitivity(flat)) ** 2


def calibrate(
    shape: Sequence[float], event: Callable[[list[float]], Event], uploads: int, epsilon: float, delta: float
) -> list[float] | None:
    """The least multiple of `shape` that keeps the budget, or None if the sampler cannot give so much."""

    def scales(factor: float) -> list[float]:
        return [max(factor * share, LEAST_SCALE) for share in shape]

    def keeps(factor: float) -> bool:
        return rdp.epsilon(event(scales(factor)), uploads, delta) <= epsilon * (1 - 1e-8)

    low, high = LEAST_SCALE / max(shape), noise.LARGEST_SCALE / max(shape)
    if not keeps(high):
        return None
    for _ in range(32):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if keeps(middle) else (middle, high)
    return scales(high)


def margin(
    rule: margins.Rule, stage: Stage, reach: int, scale: float, clients: int, failure: float, skellam: bool
) -> int:
    """For data and noise together, with every client's noise in the sum."""
    largest = stage.largest(reach)
    if rule == "worst_case":
        extent = margins.worst_case_extent(
            largest, clients, margins.noise_tail(scale, clients, failure, skellam)
        )
    elif rule == "concentration":
        tail = margins.noise_tail(scale, clients, failure / 2, skellam)
        extent = margins.concentration_extent(largest, clients, tail, failure / 2)
    else:
        law = (noise.skellam if skellam else noise.discrete_gaussian)(scale).probabilities
        extent = margins.exact_extent(margins.exact_tails(2 * largest + 1, clients, law), failure)
    return margins.margin_for(stage, extent)
