"""The settings of the integer lattice, which `lattice` shares with the secure sums."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.privacy.clipping import clip_norm
from fleetveil.privacy.protocol import Mechanism


class Quantised(Mechanism):
    """A mechanism that puts a clipped update on an integer lattice whose range it fills."""

    clip: float = Field(default=1.0, gt=0)
    """The whole update is clipped to this Euclidean norm C."""
    radix: int = Field(default=3, ge=3)
    """Each parameter is written in balanced digits of this radix ρ, which must be odd."""
    layers: int = Field(default=4, ge=1)
    """Each parameter has this number L of digits, and so ρ^L levels."""

    @model_validator(mode="after")
    def _digits_are_balanced(self) -> Self:
        if self.radix % 2 == 0 or self.layers * math.log2(self.radix) > 32:
            raise ValueError("radix must be odd, and radix^layers at most 2^32")
        return self

    @property
    def reach(self) -> int:
        """Return the largest lattice point, (ρ^L − 1)/2."""
        return int(self.radix**self.layers // 2)

    def bound(self, update: np.ndarray) -> np.ndarray:
        return clip_norm(update, self.clip)
