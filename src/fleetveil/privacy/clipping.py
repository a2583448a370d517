"""Clipping to a Euclidean ball."""

import math

import numpy as np


def clip_norm(update: np.ndarray, radius: float) -> np.ndarray:
    """PSA eq.

    6 and the identity paper's eq. 3. It aims just inside, so that rounding cannot leave the ball.
    """
    values = update.astype(np.float64)
    norm, inside = math.sqrt(values @ values), radius * (1 - 1e-9)
    if not math.isfinite(norm):
        return np.zeros_like(values)
    if norm > inside:
        values *= inside / norm
    return values
