"""The signed link: seals letters, has the link carry them hop by hop, and opens what arrives."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from fleetveil.crypto.envelope import Context, Direction, Rejected, Verifier, seal
from fleetveil.crypto.signatures import Scheme
from fleetveil.privacy.protocol import EVERYONE, FIRST_TRUSTEE, RSU
from fleetveil.radio.link import Attempt, Carrier, Drive, Message


class Letter(NamedTuple):
    group: int
    sender: int
    recipient: int
    payload: bytes


@dataclass(frozen=True)
class Exchange:
    """One phase of one round, for all groups at once. Set-up is round 0."""

    round: int
    number: int
    name: str
    audience: Mapping[int, Collection[int]]  # The clients who take part, by group.
    accept: Callable[[Letter], None]  # Gets each authentic letter at its recipient, and may reject it.
    drives: int = 1
    prompt: str | None = None  # The name of the RSU's letter, if each vehicle's own must wait for it.
    acknowledged: set[int] = field(default_factory=set)  # Gets the vehicles that an RSU knows it reached.


@dataclass(eq=False, slots=True)
class _Hop:
    """A sealed letter's way between one vehicle and the RSU."""

    context: Context
    vehicle: int
    uplink: bool
    sealed: bytes
    after: "_Hop | None" = None  # A relayed letter must first reach the RSU, and a prompt its vehicle.
    done: bool = False


class Post:
    def __init__(
        self,
        scheme: Scheme,
        parties: Iterable[int],
        carrier: Carrier,
        drive: Callable[[Exchange, int], Drive],
    ) -> None:
        self._carrier, self._drive = carrier, drive
        # Public keys are registered beforehand, over a channel that is assumed authentic (CPQ section 6.1).
        self._keys = {party: scheme.generate() for party in [RSU, *parties]}
        public_keys = {party: key.public for party, key in self._keys.items()}
        # The whole fleet checks the same model, and a check depends on nothing but its arguments.
        verify = lru_cache(maxsize=2)(scheme.verify)
        self._doors = {party: Verifier(verify, scheme.signature_bytes, public_keys) for party in self._keys}
        # Until the caller takes them: a row of `transfers.SCHEMA` for each attempt, and the trustees'
        # traffic.
        self.transfers: list[tuple[Any, ...]] = []
        self.wired_bytes = 0

    def exchange(self, exchange: Exchange, letters: Iterable[Letter]) -> set[int]:
        """Returns the vehicles with a hop that could have been made and was not."""
        hops = [hop for letter in letters for hop in self._route(exchange, letter)]
        if exchange.prompt:
            prompts = {hop.vehicle: hop for hop in hops if not hop.uplink}
            for hop in hops:
                hop.after = prompts[hop.vehicle] if hop.uplink else None
        for drive in range(exchange.drives):
            if not hops:
                break
            self._carry(exchange, drive, hops)
            hops = [hop for hop in hops if not hop.done]
        return {hop.vehicle for hop in hops if hop.after is None or hop.after.done}

    def _route(self, exchange: Exchange, letter: Letter) -> list[_Hop]:
        sender, recipient = letter.sender, letter.recipient
        direction = Direction.DOWN if sender == RSU else Direction.UP if recipient == RSU else Direction.RELAY
        context = Context(direction, exchange.number, letter.group, exchange.round, sender, recipient)
        sealed = seal(self._keys[sender], context, letter.payload)
        if min(sender, recipient) <= FIRST_TRUSTEE:
            self.wired_bytes += len(sealed)
            self._open(exchange, _Hop(context, recipient, recipient == RSU, sealed), sealed)
            return []
        up = None if sender == RSU else _Hop(context, sender, True, sealed)
        audience = exchange.audience[letter.group]
        recipients = audience if recipient == EVERYONE else [recipient] if recipient in audience else []
        down = [_Hop(context, vehicle, False, sealed, up) for vehicle in recipients if vehicle != sender]
        return [up, *down] if up else down

    def _carry(self, exchange: Exchange, drive: int, hops: list[_Hop]) -> None:
        position = {hop: at for at, hop in enumerate(hops)}
        messages = [
            Message(
                hop.vehicle, hop.uplink, hop.sealed, (position[hop.after],) if hop.after in position else ()
            )
            for hop in hops
        ]
        carried = self._carrier(messages, self._drive(exchange, drive))
        rejected = {}
        for at, sealed in sorted(carried.delivered.items()):
            if not hops[at].uplink and at not in carried.unconfirmed:
                exchange.acknowledged.add(hops[at].vehicle)
            try:
                self._open(exchange, hops[at], sealed)
            except Rejected as reason:
                rejected[at] = str(reason)
        # A broadcast may be overheard in no attempt of the vehicle's own, and a rejection still counts.
        overheard = rejected.keys() - {a.message for a in carried.attempts if a.delivered} if rejected else ()
        for attempt in [*carried.attempts, *(Attempt(at, delivered=True) for at in sorted(overheard))]:
            hop = hops[attempt.message]
            dropped = rejected.get(attempt.message) if attempt.delivered else None
            name = exchange.prompt if exchange.prompt and not hop.uplink else exchange.name
            where = exchange.round, name, drive, hop.context.group, hop.vehicle, hop.uplink
            self.transfers.append((*where, len(hop.sealed), attempt.delivered, dropped, *attempt[2:]))

    def _open(self, exchange: Exchange, hop: _Hop, sealed: bytes) -> None:
        if hop.after and not hop.after.done:
            return  # What it waited for was dropped, so it was never sent.
        context, receiver = hop.context, RSU if hop.uplink else hop.vehicle
        payload = self._doors[receiver].open(context, sealed)
        if not (hop.uplink and context.direction is Direction.RELAY):
            exchange.accept(Letter(context.group, context.sender, receiver, payload))
        hop.done = True
