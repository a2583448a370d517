"""Runs a radio program. `program/job.h` is the other end."""

import math
import struct
import subprocess
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fleetveil.errors import Crashed, RunError
from fleetveil.processes import watched
from fleetveil.radio import coding
from fleetveil.radio.link import Attempt, Carried, Contact, Drive, Message, Site
from fleetveil.radio.settings import Radio

_LENGTH = struct.Struct("=Q")
_MOST_CHUNKS = 2**16 - 1  # The header counts them in 16 bits.
# So few cost less airtime sent to each vehicle than broadcast, with its polls and spare symbol.
_FEW_CHUNKS = 3
_DEFAULTS = {"round": 0, "messages": 0, "all_listen": 0, "record_contacts": 0, "survey_beacons": 0}


class Traces:
    """Arrays in a nameless file, which every drive maps. Piping them would cost more than the drive."""

    def __init__(self, arrays: Iterable[bytes]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.write(_framed(arrays))
        self.file.flush()


def _framed(arrays: Iterable[bytes]) -> bytes:
    return b"".join(part for array in arrays for part in (_LENGTH.pack(len(array)), array))


def call(
    program: Path | None,
    radio: Radio,
    arrays: Iterable[bytes],
    traces: Traces | None = None,
    **settings: float,
) -> Iterator[bytes]:
    """Gives the program its arrays, and yields those that it wrote."""
    shared = {"traces": traces.file.fileno()} if traces else {}
    derived = {"reach_m": radio.reach_m, "symbol_bytes": coding.symbol_bytes(radio.chunk_bytes)}
    values = {**radio.model_dump(), **derived, **_DEFAULTS, **shared, **settings}
    with watched():
        done = subprocess.run(
            [str(program), *(f"{name}={float(value)!r}" for name, value in values.items())],
            input=_framed(arrays),
            pass_fds=[*shared.values()],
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
    traces: Traces | None = None,
    **switches: bool,
) -> Carried:
    """One drive. `record_contacts` keeps every vehicle's contacts; `all_listen` is the plain ns-3."""
    # The model is one object sent many times, and crosses the pipe once.
    objects = {id(message.data): message.data for message in messages}
    position = {identity: at for at, identity in enumerate(objects)}
    most_chunks = coding.MOST_CHUNKS if radio.broadcast else _MOST_CHUNKS
    if (largest := max(map(len, objects.values()), default=0)) > most_chunks * radio.chunk_bytes:
        raise RunError(
            f"A message of {largest:,} bytes is more than {most_chunks:,} chunks. Raise link.chunk_bytes."
        )
    codes = {
        identity: coding.Code(len(objects[identity]), radio.chunk_bytes)
        for identity in (_for_many(messages, radio.chunk_bytes) if radio.broadcast else ())
    }
    needed = {identity: code.symbols_needed for identity, code in codes.items()}
    payloads = [codes[key].encode(data) if key in codes else data for key, data in objects.items()]
    fields = (
        [m.vehicle, m.uplink, position[id(m.data)], needed.get(id(m.data), 0), *m.waits_for] for m in messages
    )
    trajectories, first = drive.trajectories(), site.rsus[0]
    output = call(
        site.program,
        radio,
        [
            (np.array(site.rsus, dtype=np.float64) - first).tobytes(),
            (trajectories.xy_m - first).tobytes(),
            *payloads,
            *(struct.pack(f"={len(row)}i", *row) for row in fields),
        ],
        traces,
        vehicles=trajectories.xy_m.shape[1],
        payloads=len(payloads),
        messages=len(messages),
        round=drive.round,
        seed=drive.seed,
        **switches,
    )
    origin_s = trajectories.start_s
    attempts = []
    for message, start_s, end_s, distance_m, latency_s, airtime_s, rsu in rows(next(output), 7).tolist():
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
                int(rsu),
            )
        )
    contacts = [
        Contact(int(who), origin_s + a, origin_s + b, int(rsu))
        for who, a, b, rsu in rows(next(output), 4).tolist()
    ]
    delivered, unconfirmed = {}, set()
    for at, sent in enumerate(messages):
        came, confirmed, intact = next(output)
        if not came:
            continue
        arrival = payloads[position[id(sent.data)]] if intact else next(output)
        if (data := codes[id(sent.data)].decode(arrival) if id(sent.data) in codes else arrival) is not None:
            delivered[at] = data
            if not confirmed:
                unconfirmed.add(at)
    return Carried(delivered, attempts, contacts, frozenset(unconfirmed))


def _for_many(messages: Sequence[Message], chunk_bytes: int) -> set[int]:
    """The objects that the RSU holds from the start and only sends down, to several vehicles, once each."""
    copies = Counter((id(message.data), message.vehicle) for message in messages)
    unfit = {
        id(m.data) for m in messages if m.uplink or m.waits_for or len(m.data) <= _FEW_CHUNKS * chunk_bytes
    }
    unfit |= {identity for (identity, _), count in copies.items() if count > 1}
    return {identity for identity, count in Counter(key for key, _ in copies).items() if count > 1} - unfit
