"""The settings of a secure sum that serves several resolutions, as `ddg` and `psa` do."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.privacy.secure.distributed import Distributed


class Staged(Distributed):
    """A secure sum whose layers are shared out among stages, each of which adds a finer resolution."""

    stages: int | list[int] = 1
    """The sum can be read at this many resolutions, with one stage of digits for each. A list such as `[1,3]`
    gives the number of digits in each stage, from coarse to fine."""
    resolution: int | None = Field(default=None, ge=1)
    """Training uses this many stages, counted from the coarsest. With `null`, it uses all."""

    @model_validator(mode="after")
    def _stages_share_out_the_layers(self) -> Self:
        count = self.stages if isinstance(self.stages, int) else len(self.stages)
        if not 1 <= count <= self.layers or sum(self.widths) != self.layers or min(self.widths) < 1:
            raise ValueError(
                f"stages must be a number from 1 to layers ({self.layers}), or a list of widths with that sum"
            )
        if self.training_resolution > len(self.widths):
            raise ValueError(f"resolution must be at most the number of stages ({len(self.widths)})")
        return self

    @property
    def widths(self) -> list[int]:
        """Return the number of layers in each stage, from coarse to fine."""
        if isinstance(self.stages, list):
            return self.stages
        return [len(part) for part in np.array_split(range(self.layers), self.stages)]

    @property
    def training_resolution(self) -> int:
        """Return the number of stages that training uses."""
        return self.resolution or len(self.widths)
