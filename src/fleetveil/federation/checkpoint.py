"""A run between two rounds. Random streams need no saving, as each belongs to one round."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleetveil.federation.loop import Federation
from fleetveil.files import replacing


@dataclass
class History:
    """What a run has measured so far."""

    untrained: dict[str, float]  # The task's metrics before the first round.
    transfers: list[pa.Table]
    rounds: list[dict[str, float]] = field(default_factory=list)  # Each round's metrics.


class _Record(TypedDict):
    """The part of a checkpoint that is stored as JSON."""

    untrained: dict[str, float]
    rounds: list[dict[str, float]]
    parties: list[dict[str, dict[str, str]]]  # For each group, each party's state by its id.


def save(path: Path, federation: Federation, history: History) -> None:
    """Write all that the run needs to go on, in place of the last checkpoint."""
    record = _Record(untrained=history.untrained, rounds=history.rounds, parties=[])
    for group in federation.groups:
        record["parties"].append({str(party.me): party.dump_state() for party in group.parties.values()})
    transfers = pa.BufferOutputStream()
    pq.write_table(pa.concat_tables(history.transfers), transfers)
    arrays = {
        "record": np.frombuffer(json.dumps(record, default=float).encode(), dtype=np.uint8),
        "transfers": np.frombuffer(transfers.getvalue(), dtype=np.uint8),
        "global_models": np.stack([group.model for group in federation.groups]),
    }
    for group in federation.groups:
        for name, array in group.server.state().items():
            arrays[f"server {group.number}/{name}"] = array
    for name, array in federation.fleet.state().items():
        arrays[f"fleet/{name}"] = array
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays)


def is_sound(path: Path) -> bool:
    """Return whether there is a checkpoint whose checksums hold. A damaged one is reported."""
    if not path.exists():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            sound = archive.testzip() is None
    except (zipfile.BadZipFile, EOFError):
        sound = False
    if not sound:
        print(f"The checkpoint {path} is damaged, so training starts again.", flush=True)
    return sound


def restore(path: Path, federation: Federation) -> History:
    """Put a new federation into the checkpoint's state, and return the history up to there."""
    with np.load(path) as stored:
        record: _Record = json.loads(stored["record"].tobytes())
        federation.fleet.restore(_arrays_under("fleet/", stored))
        for group, model, states in zip(
            federation.groups, stored["global_models"], record["parties"], strict=True
        ):
            group.model = model
            group.server.restore(_arrays_under(f"server {group.number}/", stored))
            for party, state in states.items():
                group.parties[int(party)].load_state(state)
        transfers = pq.read_table(pa.BufferReader(stored["transfers"].tobytes()))
    return History(record["untrained"], [transfers], record["rounds"])


def _arrays_under(prefix: str, stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}
