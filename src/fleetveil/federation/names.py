"""Which vehicle goes by which number in a round. Only the simulation and the scorer of an attack know."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fleetveil.streams import stream


@dataclass(frozen=True)
class Names:
    """A name is the number in a vehicle's headers and radio frames. Without pseudonyms it is its own."""

    holders: Mapping[int, int] = field(default_factory=dict)  # The vehicle behind each pseudonym.

    @classmethod
    def drawn(cls, seed: int, round_: int, groups: Iterable[Sequence[int]]) -> "Names":
        """Deal each group's numbers out anew among its members, given every group in order."""
        holders: dict[int, int] = {}
        for number, members in enumerate(groups):
            shuffled = stream(seed, "pseudonyms", number, round_).permutation(members).tolist()
            holders |= zip(members, shuffled, strict=True)
        return cls(holders)

    def holder(self, name: int) -> int:
        """Return the party that goes by this name."""
        return self.holders.get(name, name)
