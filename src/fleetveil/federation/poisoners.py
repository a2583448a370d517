"""The dishonest share of a fleet: who it is, and what it uploads in place of its updates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fleetveil.privacy.protocol import Mechanism, Party
from fleetveil.streams import stream

Poisoning = Literal["label_flip", "worst_payload", "sybil"]


def count(clients: int, share: float) -> int:
    return round(share * clients)


def choose(clients: int, share: float, seed: int) -> frozenset[int]:
    """Return the dishonest clients. Those of a smaller share are among those of a larger one."""
    return frozenset(stream(seed, "poisoners").permutation(clients)[: count(clients, share)].tolist())


@dataclass(frozen=True)
class Poisoners:
    clients: frozenset[int] = frozenset()
    poisoning: Poisoning = "label_flip"

    @property
    def flipping_labels(self) -> frozenset[int]:
        """The clients who train on wrong labels, and then follow the protocol."""
        return self.clients if self.poisoning == "label_flip" else frozenset()

    @property
    def outside_protocol(self) -> frozenset[int]:
        """The clients who write their payloads themselves."""
        return self.clients - self.flipping_labels

    def payloads(
        self, mechanism: Mechanism, parties: Mapping[int, Party], updates: Mapping[int, np.ndarray]
    ) -> dict[int, bytes | None]:
        """Return each Sybil's or forger's payload by its name. `parties` go by vehicle, `updates` by name."""
        members = [parties[vehicle] for vehicle in sorted(self.outside_protocol & parties.keys())]
        present = [party for party in members if party.me in updates]
        if not present:
            return {}
        if self.poisoning == "sybil":
            return {party.me: mechanism.encode_as_sybil(party) for party in present}
        # They see no honest update, so they push against what their own data has taught them.
        learned = np.sum([updates[party.me] for party in present], axis=0)
        signs = np.where(learned > 0, -1, 1).astype(np.float32)
        return {party.me: mechanism.forge(party, signs, len(present)) for party in present}
