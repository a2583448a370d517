"""Runs a radio program. `program/job.h` is the other end."""

import math
import struct
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fleetveil.errors import Crashed, RunError
from fleetveil.processes import watched
from fleetveil.radio.link import Attempt, Carried, Drive, Message, Site
from fleetveil.radio.settings import Radio

_LENGTH = struct.Struct("=Q")
_MOST_CHUNKS = 2**16 - 1  # The header counts them in 16 bits.
_DEFAULTS = {"round": 0, "messages": 0, "all_listen": 0, "record_contacts": 0, "survey_beacons": 0}


def call(program: Path | None, radio: Radio, arrays: Iterable[bytes], **settings: float) -> Iterator[bytes]:
    """Gives the program its arrays, and yields those that it wrote."""
    values = {**radio.model_dump(), "reach_m": radio.reach_m, **_DEFAULTS, **settings}
    with watched():
        done = subprocess.run(
            [str(program), *(f"{name}={float(value)!r}" for name, value in values.items())],
            input=b"".join(part for array in arrays for part in (_LENGTH.pack(len(array)), array)),
            capture_output=True,
        )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise Crashed(f"The radio program {program} ended with status {done.returncode}. {said}")
    at = 0
    while at < len(done.stdout):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(done.stdout, at)[0]
        yield done.stdout[start:at]


def rows(array: bytes, columns: int) -> np.ndarray:
    return np.frombuffer(array, dtype=np.float64).reshape(-1, columns)


def carry(
    radio: Radio,
    site: Site,
    messages: Sequence[Message],
    drive: Drive,
    traces: Sequence[bytes] = (),
    **switches: bool,
) -> Carried:
    """One drive. `record_contacts` keeps every vehicle's contacts; `all_listen` is the plain ns-3."""
    # A broadcast model is one object sent many times, and crosses the pipe once.
    payloads = {id(message.data): message.data for message in messages}
    position = {identity: at for at, identity in enumerate(payloads)}
    if (largest := max(map(len, payloads.values()), default=0)) > _MOST_CHUNKS * radio.chunk_bytes:
        raise RunError(
            f"A message of {largest:,} bytes is more than {_MOST_CHUNKS:,} chunks. Raise link.chunk_bytes."
        )
    trajectories = drive.trajectories()
    fields = ([m.vehicle, m.uplink, position[id(m.data)], *m.waits_for] for m in messages)
    output = call(
        site.program,
        radio,
        [
            (trajectories.xy_m - site.rsu).tobytes(),
            *payloads.values(),
            *(struct.pack(f"={len(row)}i", *row) for row in fields),
            *traces,
        ],
        vehicles=trajectories.xy_m.shape[1],
        payloads=len(payloads),
        messages=len(messages),
        round=drive.round,
        seed=drive.seed,
        **switches,
    )
    origin_s = trajectories.start_s
    attempts = []
    for message, start_s, end_s, distance_m, latency_s, airtime_s in rows(next(output), 6).tolist():
        arrived = not math.isnan(latency_s)
        attempts.append(
            Attempt(
                int(message),
                arrived,
                origin_s + start_s,
                origin_s + end_s,
                distance_m if math.isfinite(distance_m) else None,
                latency_s if arrived else None,
                airtime_s,
            )
        )
    contacts = [(int(who), origin_s + a, origin_s + b) for who, a, b in rows(next(output), 3).tolist()]
    delivered = {}
    for at, sent in enumerate(messages):
        came, intact = next(output)
        if came:
            delivered[at] = sent.data if intact else next(output)
    return Carried(delivered, attempts, contacts)
