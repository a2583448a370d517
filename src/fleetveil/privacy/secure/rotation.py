"""The randomised Hadamard rotation (PSA section IX-E)."""

from functools import cache

import numpy as np

_LARGEST_FACTOR = 64


def padded(parameters: int) -> int:
    return 1 << (parameters - 1).bit_length()


def rotate(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    flipped = np.zeros(len(signs))
    np.multiply(values, signs[: len(values)], out=flipped[: len(values)])
    return _hadamard(flipped)


def rotate_back(values: np.ndarray, signs: np.ndarray, parameters: int) -> np.ndarray:
    return np.asarray(_hadamard(values) * signs)[:parameters]


def _hadamard(values: np.ndarray) -> np.ndarray:
    """Sylvester's matrix is a Kronecker product of small ones, so a few matrix products apply it."""
    left = len(values)
    while left > 1:
        size = min(left, _LARGEST_FACTOR)
        values, left = values.reshape(size, -1).T @ _matrix(size), left // size
    return values.reshape(-1)


@cache
def _matrix(size: int) -> np.ndarray:
    return np.kron([[1, 1], [1, -1]], _matrix(size // 2)) / np.sqrt(2) if size > 1 else np.ones((1, 1))
