"""Who masks with whom: everyone, or neighbours on a shuffled ring (Bell et al., 2020)."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fleetveil.streams import stream


@dataclass(frozen=True)
class Graph:
    """A graph on a group's members in which each has `degree` neighbours."""

    members: tuple[int, ...]
    degree: int  # Even, unless the graph is complete.
    seed: int

    @cached_property
    def places(self) -> dict[int, int]:
        """Return each member's position among the members."""
        return {member: at for at, member in enumerate(self.members)}

    @cached_property
    def ring(self) -> list[int]:
        """Return the members in their public random order around the ring."""
        return stream(self.seed, "neighbour ring").permutation(self.members).tolist()

    @cached_property
    def neighbours(self) -> dict[int, dict[int, int]]:
        """Return for each member its neighbours in ascending order, each with its position in that order."""
        count = len(self.ring)
        half = self.degree // 2
        offsets = range(1, count) if self.is_complete else [*range(-half, 0), *range(1, half + 1)]
        positions = {}
        for at, member in enumerate(self.ring):
            others = sorted(self.ring[(at + offset) % count] for offset in offsets)
            positions[member] = {other: position for position, other in enumerate(others)}
        return positions

    def earlier_neighbours(self, member: int) -> list[int]:
        """Return the member's neighbours with a lower number, in ascending order."""
        return [other for other in self.neighbours[member] if other < member]

    def later_neighbours(self, member: int) -> list[int]:
        """Return the member's neighbours with a higher number, in ascending order."""
        return [other for other in self.neighbours[member] if other > member]

    @property
    def is_complete(self) -> bool:
        return self.degree == len(self.members) - 1

    def hides(self, survivors: Collection[int], colluders: int) -> bool:
        """Return whether the honest survivors stay connected wherever the colluders sit.

        Then the masks reveal only their sum.
        """
        if self.is_complete:
            return len(survivors) > colluders
        # The ring can be cut only where a stretch of half the degree has no honest survivor.
        half = self.degree // 2
        alive = np.isin(self.ring, list(survivors))
        wrapped = np.concatenate([alive, alive[: half - 1]])
        alive_per_stretch = np.convolve(wrapped, np.ones(half, dtype=int), "valid")
        return bool(alive_per_stretch.min() > colluders)


def degree_for(members: int, neighbours: int) -> int:
    """Return the largest degree that a graph can have with at most this many neighbours."""
    if neighbours >= members - 1:
        return members - 1
    return neighbours // 2 * 2


cached_graph = lru_cache(maxsize=256)(Graph)
