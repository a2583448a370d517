"""The view of an RSU that cannot link pseudonyms: no envelope, no sample count, and no order of arrival."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fleetveil.attacks.view import View
from fleetveil.errors import RunError
from fleetveil.privacy.protocol import Upload
from fleetveil.streams import stream

_SHORTEST_UNIQUE_BYTES = 16  # Shorter payloads repeat by chance.


@dataclass(frozen=True)
class Batch:
    """One group's round.

    `senders` are places in the group, and only the scorer may read them after collection.
    """

    round: int
    updates: np.ndarray
    senders: np.ndarray
    blank: np.ndarray  # The senders of uploads that were all zero, which say nothing and are kept apart.


def members(view: View) -> dict[int, tuple[int, ...]]:
    """By group."""
    found: dict[int, tuple[int, ...]] = {}
    for logged in view.log:
        if logged.group in found:
            break
        found[logged.group] = logged.members
    return found


def batches(view: View, group: int, collect_rounds: int, seed: int) -> Iterator[Batch]:
    """Stops the run if an upload that is evaluated was also collected, by its payload's SHA-256."""
    collected: dict[bytes, int] = {}
    for logged in view.log:
        if logged.group != group or not (estimate := logged.decode(view.mechanism, view.rounds)):
            continue
        lengths = np.einsum("ij,ij->i", estimate.updates, estimate.updates, dtype=float)
        telling = (lengths > 1e-30) & (lengths < 1e70)
        order = stream(seed, "order of arrival", group, logged.round).permutation(np.flatnonzero(telling))
        for at in order:
            if len(payload := logged.inbox[Upload.name][estimate.senders[at]]) < _SHORTEST_UNIQUE_BYTES:
                continue
            digest = hashlib.sha256(payload).digest()
            if logged.round <= collect_rounds:
                collected[digest] = logged.round
            elif digest in collected:
                raise RunError(
                    f"attack=identity: an upload of round {logged.round} is byte for byte one of round "
                    f"{collected[digest]}, on which the attacker trains, so its accuracy would mean nothing. "
                    "Check that the clients learn and that the mechanism draws fresh noise, or set "
                    "attack=none."
                )
        places = np.searchsorted(logged.members, estimate.senders)
        yield Batch(logged.round, estimate.updates[order], places[order], places[~telling])
