"""A whole run: set-up, rounds, checkpoints, and the files that it leaves."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fleetveil.federation import checkpoint, rsu_log, sealed, transfers
from fleetveil.federation.checkpoint import History
from fleetveil.federation.loop import Federation
from fleetveil.files import write_json

MOST_UNSAVED_S = 45  # Of work that a kill may lose, unless one round alone takes longer.


def train(
    federation: Federation,
    folder: Path,
    checkpoint_path: Path,
    *,
    rounds: int,
    setup_drives: int,
    record: bool,
    evaluate_every: int = 1,
    report: Callable[[History], None] = lambda history: None,
) -> History:
    """Goes on from the checkpoint, if there is a sound one."""
    saved_at = time.monotonic()
    if checkpoint.is_sound(checkpoint_path):
        history = checkpoint.restore(checkpoint_path, federation)
    else:
        federation.set_up(setup_drives)
        history = History(
            federation.fleet.evaluate(federation.global_models()), [_take_transfers(federation)]
        )
    for round_ in range(len(history.rounds) + 1, rounds + 1):
        unsaved_s = time.monotonic() - saved_at
        next_s = history.rounds[-1]["wall_s"] if history.rounds else unsaved_s
        if unsaved_s + next_s >= MOST_UNSAVED_S:
            checkpoint.save(checkpoint_path, federation, history)
            saved_at = time.monotonic()
        evaluate = round_ % evaluate_every == 0 or round_ > rounds - math.ceil(rounds / 10)
        recorded_round(federation, round_, history, folder / "rsu_log" if record else None, evaluate)
        sealed.write_round(folder, round_, federation)
        report(history)
    _write_results(folder, federation, history)
    return history


def recorded_round(
    federation: Federation, round_: int, history: History, log: Path | None, evaluate: bool = True
) -> None:
    started = time.perf_counter()
    sent_down = [group.published() for group in federation.groups]
    figures = federation.run_round(round_, evaluate)
    if federation.groups[0].trustees:
        figures["backhaul_bytes"] = federation.post.wired_bytes
    attempts = _take_transfers(federation)
    if log:
        for group, model in zip(federation.groups, sent_down, strict=True):
            rsu_log.write(log, group.rsu, model, attempts)
    history.transfers.append(attempts)
    figures |= transfers.communication(attempts)
    history.rounds.append({"round": round_, **figures, "wall_s": time.perf_counter() - started})


def _take_transfers(federation: Federation) -> pa.Table:
    rows, federation.post.transfers, federation.post.wired_bytes = federation.post.transfers, [], 0
    return transfers.table(rows)


def _write_results(folder: Path, federation: Federation, history: History) -> None:
    models, attempts = (
        np.stack([g.published() for g in federation.groups]),
        pa.concat_tables(history.transfers),
    )
    np.savez(folder / "model.npz", model=models)
    unevaluated = dict.fromkeys(history.rounds[-1], math.nan)
    pq.write_table(
        pa.Table.from_pylist([unevaluated | row for row in history.rounds]), folder / "rounds.parquet"
    )
    pq.write_table(attempts.combine_chunks(), folder / "transfers.parquet")
    sealed.write_trustees(folder, federation)
    setup = attempts.filter(pc.equal(attempts["round"], 0))
    pooled, at_setup = transfers.communication(attempts.slice(len(setup))), transfers.communication(setup)
    setup_drives = {*zip(setup["phase"].to_pylist(), setup["drive"].to_pylist(), strict=True)}
    summed = ("airtime_s", "protocol_bytes", "protocol_airtime_s")
    write_json(
        folder / "training.json",
        {
            "parameters": models.shape[1],
            "groups": [group.members for group in federation.groups],
            "diverged": not np.isfinite(models).all() or any(r["non_finite_updates"] for r in history.rounds),
            "untrained": history.untrained,
            "validation": federation.fleet.validate(federation.global_models()),
            "most_uploads_begun": int(np.bincount(transfers.uploads_begun(attempts), minlength=1).max()),
            "communication": {
                **pooled,
                **{name: pooled[name] / len(history.rounds) for name in summed},
                "rejected": pooled["rejected"] + at_setup["rejected"],
                "setup_bytes": at_setup["protocol_bytes"],
                "setup_drives": len(setup_drives) or None,
            },
        },
    )
