"""Who masks with whom: everyone, or neighbours on a shuffled ring (Bell et al., 2020)."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fleetveil.streams import stream


@dataclass(frozen=True)
class Graph:
    members: tuple[int, ...]
    degree: int  # Even, unless the graph is complete.
    seed: int

    @cached_property
    def places(self) -> dict[int, int]:
        return {member: at for at, member in enumerate(self.members)}

    @cached_property
    def ring(self) -> list[int]:
        return stream(self.seed, "neighbour ring").permutation(self.members).tolist()

    @cached_property
    def neighbours(self) -> dict[int, dict[int, int]]:
        """For each member its neighbours, in ascending order, each with its position in that order."""
        count, half = len(self.ring), self.degree // 2
        steps = range(1, count) if self.is_complete else [*range(-half, 0), *range(1, half + 1)]
        return {
            me: {u: place for place, u in enumerate(sorted(self.ring[(at + s) % count] for s in steps))}
            for at, me in enumerate(self.ring)
        }

    @property
    def is_complete(self) -> bool:
        return self.degree == len(self.members) - 1

    def hides(self, survivors: Collection[int], colluders: int) -> bool:
        """Whether the honest survivors stay connected wherever the colluders sit, so only their sum shows."""
        if self.is_complete:
            return len(survivors) > colluders
        half, alive = self.degree // 2, np.isin(self.ring, list(survivors))
        windows = np.convolve(np.r_[alive, alive[: half - 1]], np.ones(half, dtype=int), "valid")
        return bool(windows.min() > colluders)


def degree_for(members: int, neighbours: int) -> int:
    return members - 1 if neighbours >= members - 1 else neighbours // 2 * 2


cached_graph = lru_cache(maxsize=256)(Graph)
