"""A run between two rounds. Random streams need no saving, as each belongs to one round."""

import contextlib
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleetveil.federation.loop import Federation
from fleetveil.files import replacing


@dataclass
class History:
    untrained: dict[str, float]
    transfers: list[pa.Table]
    rounds: list[dict[str, float]] = field(default_factory=list)


def save(path: Path, federation: Federation, history: History) -> None:
    parties = [{me: party.dump_state() for me, party in group.parties.items()} for group in federation.groups]
    record = json.dumps(
        {"untrained": history.untrained, "rounds": history.rounds, "parties": parties}, default=float
    )
    pq.write_table(pa.concat_tables(history.transfers), transfers := pa.BufferOutputStream())
    arrays = {
        "record": np.frombuffer(record.encode(), dtype=np.uint8),
        "transfers": np.frombuffer(transfers.getvalue(), dtype=np.uint8),
        "global_models": np.stack([group.model for group in federation.groups]),
        **{f"server {g.number}/{name}": a for g in federation.groups for name, a in g.server.state().items()},
        **{f"fleet/{name}": array for name, array in federation.fleet.state().items()},
    }
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays)


def is_sound(path: Path) -> bool:
    if not path.exists():
        return False
    with contextlib.suppress(zipfile.BadZipFile, EOFError), zipfile.ZipFile(path) as archive:
        if archive.testzip() is None:
            return True
    print(f"The checkpoint {path} is damaged, so training starts again.", flush=True)
    return False


def restore(path: Path, federation: Federation) -> History:
    with np.load(path) as stored:

        def under(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}

        record = json.loads(stored["record"].tobytes())
        federation.fleet.restore(under("fleet/"))
        for group, model, parties in zip(
            federation.groups, stored["global_models"], record["parties"], strict=True
        ):
            group.model = model
            group.server.restore(under(f"server {group.number}/"))
            for me, state in parties.items():
                group.parties[int(me)].load_state(state)
        transfers = pq.read_table(pa.BufferReader(stored["transfers"].tobytes()))
    return History(record["untrained"], [transfers], record["rounds"])
