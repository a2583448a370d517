"""A whole run: set-up, rounds, checkpoints, and the files that it leaves."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleetveil.federation import checkpoint, rsu_log, transfers
from fleetveil.federation.checkpoint import History
from fleetveil.federation.loop import Federation
from fleetveil.files import write_json

CHECKPOINT_INTERVAL_S = 45


def train(
    federation: Federation,
    folder: Path,
    checkpoint_path: Path,
    *,
    rounds: int,
    setup_drives: int,
    record: bool,
    report: Callable[[History], None] = lambda history: None,
) -> History:
    """Goes on from the checkpoint, if there is a sound one."""
    if checkpoint.is_sound(checkpoint_path):
        history = checkpoint.restore(checkpoint_path, federation)
    else:
        federation.set_up(setup_drives)
        history = History(federation.evaluate(), transfers=_take_transfers(federation))
    saved_at = time.monotonic()
    for round_ in range(len(history.rounds) + 1, rounds + 1):
        recorded_round(federation, round_, history, folder / "rsu_log" if record else None)
        if round_ < rounds and time.monotonic() - saved_at >= CHECKPOINT_INTERVAL_S:
            checkpoint.save(checkpoint_path, federation, history)
            saved_at = time.monotonic()
        report(history)
    _write_results(folder, federation, history)
    return history


def recorded_round(federation: Federation, round_: int, history: History, log: Path | None) -> None:
    started = time.perf_counter()
    sent_down = [group.model for group in federation.groups]
    figures = federation.run_round(round_)
    attempts = _take_transfers(federation)
    if log:
        for group, model in zip(federation.groups, sent_down, strict=True):
            rsu_log.write(log, group.rsu, model, attempts)
    history.transfers += attempts
    figures |= transfers.communication(attempts)
    history.rounds.append({"round": round_, **figures, "wall_s": time.perf_counter() - started})


def _take_transfers(federation: Federation) -> transfers.Rows:
    rows, federation.post.transfers = federation.post.transfers, []
    return rows


def _write_results(folder: Path, federation: Federation, history: History) -> None:
    models = np.stack([group.model for group in federation.groups])
    np.savez(folder / "model.npz", model=models)
    pq.write_table(pa.Table.from_pylist(history.rounds), folder / "rounds.parquet")
    pq.write_table(pa.Table.from_pylist(history.transfers, transfers.SCHEMA), folder / "transfers.parquet")
    setup = [row for row in history.transfers if row["round"] == 0]
    pooled = transfers.communication(history.transfers[len(setup) :])
    begun = Counter(vehicle for _, vehicle in transfers.uploads_begun(history.transfers))
    write_json(
        folder / "training.json",
        {
            "parameters": models.shape[1],
            "groups": [group.members for group in federation.groups],
            "diverged": not np.isfinite(models).all() or any(r["non_finite_updates"] for r in history.rounds),
            "untrained": history.untrained,
            "most_uploads_begun": max(begun.values(), default=0),
            "communication": {
                **pooled,
                "airtime_s": pooled["airtime_s"] / len(history.rounds),
                "rejected": pooled["rejected"] + transfers.communication(setup)["rejected"],
                "setup_bytes": sum(row["bytes"] for row in setup) if setup else None,
                "setup_drives": len({(row["phase"], row["drive"]) for row in setup}) if setup else None,
            },
        },
    )
