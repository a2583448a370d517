"""The randomised Hadamard rotation (PSA section IX-E)."""

from functools import cache

import numpy as np

_LARGEST_FACTOR = 64


def padded(parameters: int) -> int:
    """Return the least power of two that holds so many parameters."""
    return int(2 ** (parameters - 1).bit_length())


def rotate(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Return the values padded with zeros, flipped by the signs, and transformed."""
    flipped = np.zeros(len(signs))
    np.multiply(values, signs[: len(values)], out=flipped[: len(values)])
    return _hadamard(flipped)


def rotate_back(values: np.ndarray, signs: np.ndarray, parameters: int) -> np.ndarray:
    """Return the values that `rotate` was given."""
    return np.asarray(_hadamard(values) * signs)[:parameters]


def _hadamard(values: np.ndarray) -> np.ndarray:
    """Return the orthonormal Hadamard transform.

    Sylvester's matrix is a Kronecker product of small ones, so a few matrix products apply it.
    """
    left = len(values)
    while left > 1:
        size = min(left, _LARGEST_FACTOR)
        values = values.reshape(size, -1).T @ _matrix(size)
        left //= size
    return values.reshape(-1)


@cache
def _matrix(size: int) -> np.ndarray:
    if size == 1:
        return np.ones((1, 1))
    return np.asarray(np.kron([[1, 1], [1, -1]], _matrix(size // 2)) / np.sqrt(2))
