"""What an attack is: guesses from what the RSU knew, scored apart from the attacker."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fleetveil.attacks.view import View
from fleetveil.registry import Component, Registry


@dataclass(frozen=True)
class Recording:
    """A run with its secrets, which are for the scorer. Of a shadow run, the attacker may have them too."""

    view: View
    origins: list[int]  # Empty where nothing drives.
    seed: int


@dataclass(frozen=True)
class Outline:
    """What planning knows of a cell."""

    clients: int
    smallest_group: int
    rounds: int
    origins: int
    seed: int


class Attack(Component):
    @abstractmethod
    def run(self, target: Recording, shadows: Sequence[Recording]) -> dict[str, Any]:
        """Scores attackers that get the target's view, and no more than their stated side knowledge.

        Each number in the result is published. With `accuracy` and `chance` it joins the table of attacks.
        """

    def shadows(self, seed: int) -> list[int]:
        """The seeds of the runs that the attacker simulates for itself, to attack the run with `seed`."""
        return []

    def check(self, cell: Outline) -> None:
        """Raises `InputError` at planning if there would be nothing to attack."""


ATTACKS = Registry[Attack]("attack")


@ATTACKS.register
class NoAttack(Attack):
    """No attack. The RSU's log is then not recorded, unless `federation.record` asks for it."""

    name = "none"
    revision = 1

    def run(self, target: Recording, shadows: Sequence[Recording]) -> dict[str, Any]:
        return {}
