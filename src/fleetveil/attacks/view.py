"""What an attacker is handed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fleetveil.privacy.protocol import Mechanism
from fleetveil.tasks.task import Task
from fleetveil.traffic.roads import Roads

if TYPE_CHECKING:
    from fleetveil.federation.rsu_log import LoggedRound


@dataclass(frozen=True)
class View:
    """All that an honest but curious RSU knows of one run. It holds no seed, key or label."""

    log: Iterable["LoggedRound"]
    clients: int
    rounds: int
    task: Task
    mechanism: Mechanism
    roads: Roads
    destination: int
