"""Balanced digits of a dithered integer (PSA section IV-C), and how far one client can move them.

All sizes are in steps of the finest lattice, h = 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np


@dataclass(frozen=True)
class Stage:
    """`width` neighbouring layers, above `finer` others, sent as one symbol (PSA Remark 1)."""

    radix: int
    finer: int
    width: int

    @property
    def step(self) -> int:
        return int(self.radix**self.finer)

    @property
    def base(self) -> int:
        return int(self.radix**self.width)

    def symbols(self, points: np.ndarray) -> np.ndarray:
        """PSA eq. 7, in the stage's own steps. An odd radix leaves no ties, so floats round exactly."""
        rounded = np.rint(points * (1 / self.step)) if self.finer else points
        return np.asarray(rounded - self.base * np.rint(rounded * (1 / self.base))).astype(np.int64)

    def largest(self, coordinate_bound: float) -> int:
        """M: the largest symbol of a coordinate within ±`coordinate_bound`, under any dither."""
        return min(self.base // 2, math.floor((coordinate_bound + 0.5) / self.step + 0.5))

    def sensitivity(self, dimensions: int, l2_bound: float, coordinate_bound: float) -> float:
        """D under replacement, in the stage's own steps, for any shared dither. docs/secure.md derives it."""
        root, step = math.sqrt(dimensions), self.step
        return min(
            2 * self.largest(coordinate_bound) * root,
            2 * l2_bound / step + root,
            4 * l2_bound / (step - 1) if step > 1 else math.inf,
        )


def partition(radix: int, widths: Sequence[int]) -> list[Stage]:
    """Stages that share out the layers, from coarse to fine. Their symbols telescope (PSA eq. 9)."""
    layers = sum(widths)
    return [
        Stage(radix, layers - above, width) for width, above in zip(widths, accumulate(widths), strict=True)
    ]


def nested(radix: int, widths: Sequence[int]) -> list[Stage]:
    """For each resolution of that partition, one flat symbol that holds all its layers."""
    return [Stage(radix, sum(widths) - above, above) for above in accumulate(widths)]


def quantise(scaled: np.ndarray, dither: np.ndarray, reach: int) -> np.ndarray:
    """x = Q(v + d), as floats. The outer clip matters only if a sum rounds onto the boundary."""
    return np.asarray(np.rint(scaled + dither).clip(-reach, reach))


def centred(residues: np.ndarray, modulus: int | np.ndarray) -> np.ndarray:
    half = modulus // 2
    return np.asarray((residues + half) % modulus - half)
