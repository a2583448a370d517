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
    """The region in which a scaled update lies, in steps of the finest lattice."""

    dimensions: int  # The number of coordinates, after any padding.
    l2_bound: float  # A, the bound on the norm.
    reach: int  # c, the bound on a coordinate, which fills the alphabet.

    def sensitivity(self, stage: Stage) -> float:
        """Return the most that replacing one update moves this stage's symbols, in the ℓ₂ norm."""
        # Scaling and rotating round, so the norm is taken as a little longer.
        return stage.sensitivity(self.dimensions, self.l2_bound * (1 + 1e-12), self.reach)


def stage_rho(sensitivity: float, scale: float, honest: int, dimensions: int) -> float:
    """Return the ρ of one stage's zCDP, which is PSA eq. 31 divided by the order."""
    if honest < 1:
        return math.inf
    tau = noise.convolution_correction(scale, honest)
    return sensitivity**2 / (2 * honest * scale**2) + tau * dimensions


def gaussian_event(
    domain: Domain, stages: Sequence[Stage], scales: Sequence[float], honest: int
) -> Concentrated:
    """Return the release of these stages with discrete Gaussian noise. Their ρ add up (PSA Theorem 3)."""
    rhos = [
        stage_rho(domain.sensitivity(stage), scale, honest, domain.dimensions)
        for stage, scale in zip(stages, scales, strict=True)
    ]
    return Concentrated(sum(rhos))


def least_variance_shape(domain: Domain, stages: Sequence[Stage]) -> list[float]:
    """Return scales, in each stage's steps, whose variances are in proportion to sensitivity (PSA eq. 32)."""
    shape = [math.sqrt(domain.sensitivity(stage) / stage.step) for stage in stages]
    return [share / shape[-1] for share in shape]


def layering_ratio(domain: Domain, stages: Sequence[Stage]) -> float:
    """Return the factor by which these stages cost more than one flat stage (PSA eq. 34)."""
    flat = Stage(stages[0].radix, 0, sum(stage.width for stage in stages))
    layered = sum(domain.sensitivity(stage) * stage.step for stage in stages)
    return (layered / domain.sensitivity(flat)) ** 2


def calibrate(
    shape: Sequence[float], event: Callable[[list[float]], Event], uploads: int, epsilon: float, delta: float
) -> list[float] | None:
    """Return the least multiple of `shape` that keeps the budget, or None if no sampler gives so much."""

    def scales(factor: float) -> list[float]:
        return [max(factor * share, LEAST_SCALE) for share in shape]

    def keeps(factor: float) -> bool:
        return rdp.epsilon(event(scales(factor)), uploads, delta) <= epsilon * (1 - 1e-8)

    low, high = LEAST_SCALE / max(shape), noise.LARGEST_SCALE / max(shape)
    if not keeps(high):
        return None
    for _ in range(32):
        middle = math.sqrt(low * high)
        if keeps(middle):
            high = middle
        else:
            low = middle
    return scales(high)


def margin(
    rule: margins.Rule | int,
    stage: Stage,
    reach: int,
    scale: float,
    clients: int,
    failure: float,
    skellam: bool,
) -> int:
    """Return the digits that a stage's modulus must add to hold all clients' data and noise together.

    A number in place of a rule is that margin, whether or not it holds them.
    """
    if isinstance(rule, int):
        return rule
    largest = stage.largest(reach)
    if rule == "worst_case":
        tail = margins.noise_tail(scale, clients, failure, skellam)
        extent = margins.worst_case_extent(largest, clients, tail)
    elif rule == "concentration":
        tail = margins.noise_tail(scale, clients, failure / 2, skellam)
        extent = margins.concentration_extent(largest, clients, tail, failure / 2)
    else:
        sampler = noise.skellam(scale) if skellam else noise.discrete_gaussian(scale)
        tails = margins.exact_tails(2 * largest + 1, clients, sampler.probabilities)
        extent = margins.exact_extent(tails, failure)
    return margins.margin_for(stage, extent)
