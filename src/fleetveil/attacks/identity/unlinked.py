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
    blank_senders: np.ndarray  # Their uploads were all zero or had diverged, and so say nothing.


def members(view: View) -> dict[int, tuple[int, ...]]:
    """Return the members of each group."""
    found: dict[int, tuple[int, ...]] = {}
    for logged in view.log:
        if logged.group in found:
            break  # The second round has begun.
        found[logged.group] = logged.members
    return found


def batches(view: View, group: int, collect_rounds: int, seed: int) -> Iterator[Batch]:
    """Yield the group's rounds, and stop the run if an upload that is evaluated was also collected."""
    collected_in_round: dict[bytes, int] = {}  # By the payload's SHA-256.
    for logged in view.log:
        if logged.group != group:
            continue
        estimate = logged.decode(view.mechanism, view.rounds)
        if not estimate:
            continue
        squared_norms = np.einsum("ij,ij->i", estimate.updates, estimate.updates, dtype=float)
        is_telling = (squared_norms > 1e-30) & (squared_norms < 1e70)
        order = stream(seed, "order of arrival", group, logged.round).permutation(np.flatnonzero(is_telling))
        for row in order:
            payload = logged.inbox[Upload.name][estimate.senders[row]]
            if len(payload) < _SHORTEST_UNIQUE_BYTES:
                continue
            digest = hashlib.sha256(payload).digest()
            if logged.round <= collect_rounds:
                collected_in_round[digest] = logged.round
            elif digest in collected_in_round:
                raise RunError(
                    f"attack=identity: an upload of round {logged.round} is byte for byte one of round "
                    f"{collected_in_round[digest]}, on which the attacker trains, so its accuracy would mean "
                    "nothing. Check that the clients learn and that the mechanism draws fresh noise, or set "
                    "attack=none."
                )
        places = np.searchsorted(logged.members, estimate.senders)
        yield Batch(logged.round, estimate.updates[order], places[order], places[~is_telling])
