"""What a link is: a pure function from one drive's trajectories, messages and seed to deliveries."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from fleetveil.radio.metrics import LINK_METRICS
from fleetveil.registry import Component, Registry
from fleetveil.traffic.episode import Trajectories
from fleetveil.traffic.roads import Point


class Message(NamedTuple):
    vehicle: int
    uplink: bool
    data: bytes
    waits_for: tuple[int, ...] = ()  # Earlier messages of this drive that must have arrived first.


class Attempt(NamedTuple):
    """One try at moving a whole message. The ideal link has no times or distances."""

    message: int
    delivered: bool
    start_s: float | None = None
    end_s: float | None = None
    distance_m: float | None = None  # At the start.
    latency_s: float | None = None  # From the start until the receiver held every chunk.
    airtime_s: float | None = None
    rsu: int | None = None  # Its place among the sites.


@dataclass(frozen=True)
class Carried:
    delivered: dict[int, bytes]  # What arrived, by the message's position.
    attempts: list[Attempt]
    contacts: list[tuple[int, float, float, int]] = field(default_factory=list)  # Vehicle, start, end, RSU.
    unconfirmed: frozenset[int] = frozenset()  # Delivered, but the sender never learned of it.


@dataclass(frozen=True)
class Drive:
    trajectories: Callable[[], Trajectories]  # Lazy, since the ideal link needs no traffic.
    round: int
    seed: int


@dataclass(frozen=True)
class Site:
    """What a link may use besides its settings."""

    rsus: Sequence[Point]
    program: Path | None = None  # The compiled `Link.program`.
    contacts: Path | None = None  # The contacts stage's folder.


Carrier = Callable[[Sequence[Message], Drive], Carried]


class Link(Component):
    program: ClassVar[str | None] = None  # The C++ program that it runs, if any.
    reads_contacts: ClassVar[bool] = False
    declared_metrics = LINK_METRICS

    @abstractmethod
    def open(self, site: Site) -> Carrier: ...


LINKS = Registry[Link]("link")
