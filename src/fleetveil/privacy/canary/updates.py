"""Canaries: pairs of whole updates, each built to expose one way of breaking a claim."""

from dataclasses import dataclass

import numpy as np

from fleetveil.streams import stream


@dataclass(frozen=True)
class Canary:
    """Two neighbouring inputs of one client."""

    name: str
    one: np.ndarray
    other: np.ndarray


def opposite(parameters: int, low: float, high: float) -> Canary:
    """Return opposite corners, which lie furthest apart after clipping to a box or to a Euclidean ball.

    Half the parameters of each are high, so that noise which all parameters share cancels between them.
    """
    is_high = stream(0, "canary").permutation(parameters) % 2 == 0
    return Canary("opposite updates", np.where(is_high, high, low), np.where(is_high, low, high))


def spike(parameters: int, low: float, high: float) -> Canary:
    """Return updates that put the whole norm on one parameter, which is the worst case of an ℓ₁ ball."""
    is_first = np.arange(parameters) == 0
    return Canary("opposite spikes", np.where(is_first, high, 0.0), np.where(is_first, low, 0.0))


def disjoint(parameters: int, high: float) -> Canary:
    """Return updates that move different parameters, which exposes a choice of indices before the noise.

    The first update moves its first parameter most, so that a choice of the largest includes that one.
    """
    sizes = high * np.linspace(2, 1, parameters)
    is_even = np.arange(parameters) % 2 == 0
    return Canary("disjoint updates", np.where(is_even, sizes, 0.0), np.where(is_even, 0.0, sizes))


def against_zero(parameters: int, high: float) -> Canary:
    """Return a large update and none, which exposes a norm or a scale that is sent without noise."""
    return Canary("an update against zero", np.full(parameters, high), np.zeros(parameters))
