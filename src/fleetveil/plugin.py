"""What a plug-in imports. docs/plugins.md describes each name."""

from fleetveil.attacks.attack import ATTACKS, Attack, Recording
from fleetveil.errors import InputError
from fleetveil.privacy.budget import Budgeted
from fleetveil.privacy.events import Claim, Concentrated, Event, GaussianNoise, LaplaceNoise, RevealedBits
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Party, Public
from fleetveil.streams import stream
from fleetveil.tasks.task import TASKS, Fleet, Task, World

__all__ = [
    "ATTACKS",
    "MECHANISMS",
    "TASKS",
    "Attack",
    "Budgeted",
    "Claim",
    "Concentrated",
    "Event",
    "Fleet",
    "GaussianNoise",
    "InputError",
    "LaplaceNoise",
    "LocalMechanism",
    "Party",
    "Public",
    "Recording",
    "RevealedBits",
    "Task",
    "World",
    "stream",
]
