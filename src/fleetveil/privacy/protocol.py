"""What a mechanism is: phases between parties who share only bytes, a decoder, and a privacy claim."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fleetveil.crypto.envelope import Rejected
from fleetveil.crypto.keys import KemKeys
from fleetveil.errors import InputError
from fleetveil.privacy.events import Claim
from fleetveil.privacy.metrics import MECHANISM_METRICS
from fleetveil.registry import Component, Registry

RSU = -1
EVERYONE = -2  # As a recipient: every other client who takes part in the phase.
FIRST_TRUSTEE = -3  # The others follow downwards.

Letters = Mapping[int, bytes]  # Payloads by recipient when sent, by sender when received.


@dataclass(frozen=True)
class Public:
    """What every party of a group knows."""

    group: int
    members: tuple[int, ...]
    parameters: int
    rounds: int
    kem_keys: Mapping[int, bytes] = field(default_factory=dict)
    seed: int = 0  # Of public randomness, such as dithers. It tells nothing of anyone's private stream.


@dataclass
class Party:
    """All that a handler may touch: the own side of one client, one trustee or the RSU."""

    me: int
    public: Public
    rng: np.random.Generator  # Private to this party and round.
    round: int = 0
    kem: KemKeys | None = None
    state: dict[str, bytes] = field(default_factory=dict)  # Lasts across rounds, and is checkpointed.
    inbox: dict[str, dict[int, bytes]] = field(default_factory=dict)  # This round's letters, by phase.
    scratch: dict[str, Any] = field(default_factory=dict)  # Lasts for this round.
    reached: tuple[int, ...] = ()  # At the RSU: the members whose radios acknowledged this round's model.
    # Only where cryptography is counted: the group's shared stand-in for what masked payloads would carry.
    bypass: dict[int, Any] | None = None

    def dump_state(self) -> dict[str, str]:
        return {name: value.hex() for name, value in self.state.items()}

    def load_state(self, dumped: Mapping[str, str]) -> None:
        self.state = {name: bytes.fromhex(value) for name, value in dumped.items()}


def _accept(party: Party, sender: int, payload: bytes) -> None:
    """Takes any authentic letter."""


@dataclass(frozen=True)
class Phase:
    """One exchange over the signed link, which never sees a client's update.

    Each party named in `by` runs `send`. A letter from one client to another is relayed, and those between
    the RSU and a trustee go by wire.
    `receive` runs at the recipient, and raises `Rejected` to keep a letter out of the inbox.
    """

    name: str
    send: Callable[[Party], Letters]
    receive: Callable[[Party, int, bytes], None] = _accept
    by: Literal["clients", "rsu", "trustees"] = "clients"


@dataclass(frozen=True)
class Prompt:
    """The RSU's letter to all clients, which each must have verified before it uploads on the same drive."""

    name: str
    send: Callable[[Party], bytes]


@dataclass(frozen=True)
class Upload:
    """The one phase of a round that reads the update. Each one begun is charged to its client."""

    encode: Callable[[Party, np.ndarray], bytes | None]  # None abstains.
    receive: Callable[[Party, int, bytes], None] = _accept
    prompt: Prompt | None = None  # `encode` finds it in the inbox.
    name: ClassVar[str] = "upload"
    by: ClassVar[str] = "clients"


@dataclass(frozen=True)
class Estimate:
    """What the RSU decoded: a row for each sender, or a single row that is the mean of them all."""

    senders: tuple[int, ...]
    updates: np.ndarray
    sealed: Mapping[str, np.ndarray] = field(default_factory=dict)  # To store, for a later release.


class Mechanism(Component):
    """Offers `single_updates` if `decode` gives a row for each sender."""

    declared_metrics = MECHANISM_METRICS

    def setup_phases(self) -> Sequence[Phase]:
        """Run once, in order. Each is repeated until all of its letters have arrived."""
        return ()

    @abstractmethod
    def round_phases(self) -> Sequence[Phase | Upload]:
        """Run in order, one drive each, among the clients who verified the round's model."""

    @abstractmethod
    def decode(self, rsu: Party) -> Estimate | None:
        """Reads the RSU's inbox. With None, the global model stays."""

    @abstractmethod
    def claim(self, public: Public) -> Claim:
        """What one upload releases."""

    def bound(self, update: np.ndarray) -> np.ndarray:
        """The update after clipping: what the estimate aims at."""
        return update

    def trustee_ids(self) -> Sequence[int]:
        return ()

    def measure(self, rsu: Party, clients: Mapping[int, Party]) -> dict[str, float]:
        """Figures for the round's row that only a simulation can know. They must not steer the run."""
        return {}

    def upload_bytes(self, public: Public) -> int:
        """For the estimates of time and disk."""
        return 4 * public.parameters

    def least_uploads(self, public: Public) -> int:
        """That must arrive for `decode` to give anything."""
        return 1

    def usual(self, turnout: float) -> dict[str, Any]:
        """Defaults that depend on the share of the clients that can be counted on in a round."""
        return {}

    @property
    def needs_calibration(self) -> bool:
        return False

    def calibration(self, public: Public) -> dict[str, Any]:
        """The fields to replace, once the model's size is known, so that the budget is met."""
        return {}

    def with_fields(self, fields: Mapping[str, Any]) -> Self:
        return self.model_validate(self.model_dump() | dict(fields))

    def accounting_key(self) -> dict[str, Any]:
        """What the accountant reads. It may be more than training does."""
        return Component.key(self)

    def check(self, public: Public) -> None:
        """Raises `InputError` at planning if the mechanism cannot serve this group."""


class LocalMechanism(Mechanism):
    """A mechanism whose round is one upload, which the RSU decodes on its own."""

    offers = frozenset({"single_updates"})
    # Parameters are encoded apart, so that each is a trial for the audit. A clipped norm couples them.
    coordinatewise: ClassVar[bool] = True

    @abstractmethod
    def payload_bytes(self, parameters: int) -> int: ...

    @abstractmethod
    def encode(self, client: Party, update: np.ndarray) -> bytes: ...

    @abstractmethod
    def reconstruct(self, public: Public, payload: bytes) -> np.ndarray: ...

    def prompt(self) -> Prompt | None:
        return None

    def worst_inputs(self) -> tuple[float, float]:
        """Two values of a parameter that are easiest to tell apart, for the audit."""
        return -1.0, 1.0

    def by_exposure(self, members: Sequence[int]) -> list[int]:
        """The members, starting with those whose privacy is weakest."""
        return list(members)

    def known_to_peer(self, peer: Party, target: int) -> np.ndarray | None:
        """For each parameter, the shared value behind the target's output, as another member derives it."""
        return None

    def upload_bytes(self, public: Public) -> int:
        return self.payload_bytes(public.parameters)

    def round_phases(self) -> Sequence[Phase | Upload]:
        return (Upload(self._encode, self.check_payload, self.prompt()),)

    def decode(self, rsu: Party) -> Estimate | None:
        uploads = rsu.inbox.get(Upload.name)
        if not uploads:
            return None
        senders = tuple(sorted(uploads))
        return Estimate(senders, np.stack([self.reconstruct(rsu.public, uploads[s]) for s in senders]))

    def _encode(self, client: Party, update: np.ndarray) -> bytes:
        """Or the RSU would drop every upload, and the untrained model would pass for a result."""
        payload, size = self.encode(client, update), self.payload_bytes(len(update))
        if not isinstance(payload, bytes) or len(payload) != size:
            raise InputError(
                f"mechanism={self.name}: encode must return bytes, as many as payload_bytes ({size})."
            )
        return payload

    def check_payload(self, rsu: Party, sender: int, payload: bytes) -> None:
        """Raises `Rejected` for one that `reconstruct` could not read."""
        if len(payload) != self.payload_bytes(rsu.public.parameters):
            raise Rejected("malformed")


MECHANISMS = Registry[Mechanism]("mechanism")
