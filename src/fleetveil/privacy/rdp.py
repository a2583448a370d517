"""The Rényi accountant: composes an event and converts the result to (ε, δ)."""

import math
from collections.abc import Callable

import numpy as np

from fleetveil.privacy.events import Event

Conversion = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def classic(divergence: np.ndarray, orders: np.ndarray, delta: float) -> np.ndarray:
    """Mironov's conversion, as in CPQ eq. 20."""
    return divergence - math.log(delta) / (orders - 1)


def canonne_kamath_steinke(divergence: np.ndarray, orders: np.ndarray, delta: float) -> np.ndarray:
    """The conversion of Canonne, Kamath and Steinke (2020), which is never above the classic one."""
    return divergence + np.log1p(-1 / orders) - np.log(delta * orders) / (orders - 1)


def epsilon(event: Event, uploads: int, delta: float, convert: Conversion = canonne_kamath_steinke) -> float:
    """The ε of `uploads` adaptively chosen uploads. Every order gives a valid bound; this is the least."""
    if uploads == 0:
        return 0.0
    # Millions of bits put the best order within 0.001 of 1, so search ln(ν − 1), and zoom in.
    low, high, best = math.log(1e-7), math.log(1e7), math.inf
    for _ in range(4):
        grid = np.linspace(low, high, 101)
        orders = 1 + np.exp(grid)
        bounds = convert(uploads * event.renyi(orders), orders, delta)
        at = int(np.argmin(bounds))
        low, high, best = grid[max(at - 1, 0)], grid[min(at + 1, 100)], min(best, float(bounds[at]))
    return max(best, 0.0)
