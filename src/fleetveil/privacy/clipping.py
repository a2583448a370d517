"""Clipping to a Euclidean ball."""

import math

import numpy as np


def clip_norm(update: np.ndarray, radius: float) -> np.ndarray:
    """Return the update scaled into the ball, or zeros if it is not finite.

    This is eq. 6 of PSA, and eq. 3 of the identity study.
    """
    values = update.astype(np.float64)
    norm = math.sqrt(values @ values)
    inside = radius * (1 - 1e-9)  # Aiming just inside keeps rounding from leaving the ball.
    if not math.isfinite(norm):
        return np.zeros_like(values)
    if norm > inside:
        values *= inside / norm
    return values
