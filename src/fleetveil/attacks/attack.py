"""What an attack is: guesses from what the RSU knew, scored apart from the attacker."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fleetveil.privacy.protocol import Mechanism
from fleetveil.registry import Component, Registry
from fleetveil.tasks.task import Task
from fleetveil.traffic.roads import Roads

if TYPE_CHECKING:
    from fleetveil.federation.rsu_log import LoggedRound


@dataclass(frozen=True)
class View:
    """All that an honest but curious RSU knows. It holds no seed, key or label."""

    log: Iterable["LoggedRound"]
    clients: int
    rounds: int
    task: Task
    mechanism: Mechanism
    roads: Roads
    destination: int


@dataclass(frozen=True)
class Truth:
    """For the scorer alone."""

    origins: list[int]
    seed: int


class Attack(Component):
    @abstractmethod
    def run(self, view: View, truth: Truth) -> dict[str, Any]:
        """Scores an attacker that is handed `view` and no more than its stated side knowledge."""

    def check(self, clients: int, origins: int) -> None:
        """Raises `InputError` at planning if there would be nothing to attack."""


ATTACKS = Registry[Attack]("attack")


@ATTACKS.register
class NoAttack(Attack):
    """No attack. The RSU's log is then not recorded, unless `federation.record` asks for it."""

    name = "none"
    revision = 1

    def run(self, view: View, truth: Truth) -> dict[str, Any]:
        return {}
