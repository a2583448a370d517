"""The PSA paper's calculations that need no training (its sections IX-A to IX-C, and Fig. 5a), for ρ = 3."""

import itertools
import math

import numpy as np

from fleetveil.privacy.secure import design, digits, margins, noise
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.streams import stream

RADIX, LAYERS = 3, 4
REACH = RADIX**LAYERS // 2


def layers(count: int = LAYERS) -> list[Stage]:
    """From coarse to fine."""
    return digits.partition(RADIX, [1] * count)


def exact_margin(clients: int, width: int = 1, target: float = 1e-3) -> dict[str, float]:
    """Fig. 1a: for uniform digits with no noise, and `target` for one coordinate."""
    stage = Stage(RADIX, 0, width)
    tails = margins.exact_tails(stage.base, clients)
    margin = margins.margin_for(stage, margins.exact_extent(tails, target))
    carry, one_less = (margins.carry_probability(tails, RADIX ** (width + m)) for m in (margin, margin - 1))
    return {"margin": margin, "carry": carry, "carry_one_less": one_less}


def _a2_nearest(points: np.ndarray, step: int) -> np.ndarray:
    """In the hexagonal lattice's own basis, in whole numbers. Ties go the same way everywhere."""
    corners = (points // step)[:, None] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    return np.asarray(
        step * corners[np.arange(len(points)), _a2_norm(points[:, None] - step * corners).argmin(1)]
    )


def _a2_norm(points: np.ndarray) -> np.ndarray:
    a, b = points[..., 0], points[..., 1]
    return np.asarray(a * a + a * b + b * b)


def a2_failures() -> list[dict[str, float]]:
    """Fig.

    1b, over every representable point: how often a layer's digit leaves its alphabet, fine to coarse.
    """
    points = np.array(list(itertools.product(range(RADIX**LAYERS), repeat=2)))
    points -= _a2_nearest(points, RADIX**LAYERS)
    found = []
    for step in (RADIX**layer for layer in range(LAYERS)):
        digit = _a2_nearest(points, step) - _a2_nearest(points, RADIX * step)
        nearest = _a2_nearest(digit, RADIX * step)
        outside = nearest.any(axis=1).mean(), (_a2_norm(digit - nearest) < _a2_norm(digit)).mean()
        found.append({"outside_alphabet": float(outside[0]), "outside_closed_cell": float(outside[1])})
    return found


def box_ratio(fill: float) -> float:
    """Fig.

    2a with each layer's true sensitivity, for the integers in a box that fills so much of the range.
    """
    points = np.arange(-(bound := math.floor(fill * RADIX**LAYERS / 2)), bound + 1)
    return float(sum(np.ptp(stage.symbols(points)) * stage.step for stage in layers()) / (2 * bound)) ** 2


def domain(dimensions: int, gamma: float | None = None, count: int = LAYERS) -> Domain:
    reach = RADIX**count // 2
    return Domain(dimensions, reach * math.sqrt(dimensions) / gamma if gamma else reach, reach)


def layering_ratio(dimensions: int, gamma: float | None, count: int) -> float:
    """Figs. 2b and 5a: a stage for each of `count` layers, against one flat stage."""
    return design.layering_ratio(domain(dimensions, gamma, count), layers(count))


def truncation(source: str, resolution: int, samples: int = 200_000) -> dict[str, float]:
    """Fig. 3a: one client's squared error with `resolution` layers, and the bounds of Theorem 4(b)."""
    rng = stream(0, f"truncation {source}")
    values = rng.uniform(-REACH, REACH, samples) if source == "uniform" else rng.normal(0, REACH / 4, samples)
    values, dither = values.clip(-REACH, REACH), rng.random(samples) - 0.5
    points = digits.quantise(values, dither, REACH)
    kept = sum(stage.symbols(points) * stage.step for stage in layers()[:resolution])
    withheld, floor = math.sqrt(np.mean((points - kept) ** 2)), math.sqrt(1 / 12)
    error = float(np.mean((kept - dither - values) ** 2))
    return {"error": error, "lower": (withheld - floor) ** 2, "upper": (withheld + floor) ** 2}


def error_sources(
    resolution: int, clients: int = 1000, dimensions: int = 64, epsilon: float = 4
) -> dict[str, float]:
    """Fig. 3b: one release of a mean, in a filled box, with the opened layers calibrated to `epsilon`."""
    rng, box, stages = stream(0, "error sources"), Domain(dimensions, math.inf, REACH), layers()[:resolution]
    shape = design.least_variance_shape(box, stages)
    scales = design.calibrate(
        shape, lambda s: design.gaussian_event(box, stages, s, clients), 1, epsilon, 1e-6
    )
    size = (clients, 20 * dimensions)  # Twenty releases side by side.
    values, dither = rng.uniform(-REACH, REACH, size), rng.random(size) - 0.5
    points = digits.quantise(values, dither, REACH)
    error = (sum(stage.symbols(points) * stage.step for stage in stages) - dither - values).mean(axis=0)
    added = sum(
        stage.step * noise.discrete_gaussian(scale).draw(rng, math.prod(size)).reshape(size).mean(axis=0)
        for stage, scale in zip(stages, scales or (), strict=True)
    )
    return {"quantisation": float(np.mean(error**2)), "total": float(np.mean((error + added) ** 2))}


def recovered_share(resolution: int, spread: float, samples: int = 200_000) -> float:
    """The bias of eq. 17: the estimate's slope on the true value, for values with this deviation in steps."""
    rng = stream(0, "bias")
    values, dither = rng.normal(0, spread, samples).clip(-REACH, REACH), rng.random(samples) - 0.5
    points = digits.quantise(values, dither, REACH)
    estimates = sum(stage.symbols(points) * stage.step for stage in layers()[:resolution]) - dither
    return float(estimates @ values / (values @ values))
