"""A run between two rounds. Random streams need no saving, as each belongs to one round."""

import contextlib
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fleetveil.federation.loop import Federation
from fleetveil.federation.transfers import Rows
from fleetveil.files import replacing


@dataclass
class History:
    untrained: dict[str, float]
    rounds: Rows = field(default_factory=list)
    transfers: Rows = field(default_factory=list)


def save(path: Path, federation: Federation, history: History) -> None:
    parties = [
        {
            me: {name: value.hex() for name, value in party.state.items()}
            for me, party in group.parties.items()
        }
        for group in federation.groups
    ]
    record = json.dumps({"history": vars(history), "parties": parties}).encode()
    with replacing(path) as draft:
        np.savez(
            draft,
            allow_pickle=False,
            record=np.frombuffer(record, dtype=np.uint8),
            global_models=np.stack([group.model for group in federation.groups]),
            **federation.fleet.state(),
        )


def is_sound(path: Path) -> bool:
    if not path.exists():
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.testzip() is None:
            return True
    print(f"The checkpoint {path} is damaged, so training starts again.", flush=True)
    return False


def restore(path: Path, federation: Federation) -> History:
    with np.load(path) as stored:
        record = json.loads(stored["record"].tobytes())
        federation.fleet.restore(stored)
        models = stored["global_models"]
    for group, model, parties in zip(federation.groups, models, record["parties"], strict=True):
        group.model = model
        for me, state in parties.items():
            group.parties[int(me)].state = {name: bytes.fromhex(value) for name, value in state.items()}
    return History(**record["history"])
