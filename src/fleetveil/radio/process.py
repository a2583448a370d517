"""Runs a radio program, and passes arrays to and from it. `program/job.h` is the other end."""

import os
import struct
import subprocess
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fleetveil.errors import Crashed
from fleetveil.processes import watched
from fleetveil.radio import coding
from fleetveil.radio.settings import Radio

_LENGTH = struct.Struct("=Q")  # The byte count before each array.
_DEFAULTS = {"round": 0, "messages": 0, "all_listen": 0, "record_contacts": 0, "survey_beacons": 0}


class Traces:
    """Arrays in a nameless file, which every drive maps. Piping them would cost more than the drive."""

    def __init__(self, arrays: Iterable[bytes]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.write(_framed(arrays))
        self.file.flush()


def call(
    program: Path | None,
    radio: Radio,
    arrays: Iterable[bytes],
    traces: Traces | None = None,
    **settings: float,
) -> Iterator[bytes]:
    """Run the program on these arrays and settings, and return the arrays that it wrote."""
    shared_files = {"traces": traces.file.fileno()} if traces else {}
    derived = {"reach_m": radio.reach_m, "symbol_bytes": coding.symbol_bytes(radio.chunk_bytes)}
    values = {**radio.model_dump(), **derived, **_DEFAULTS, **shared_files, **settings}
    arguments = [f"{name}={float(value)!r}" for name, value in values.items()]
    # ns-3 takes seeds and attributes from NS_* variables, which are in no key.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NS_")}
    with watched():
        done = subprocess.run(
            [str(program), *arguments],
            input=_framed(arrays),
            pass_fds=list(shared_files.values()),
            capture_output=True,
            env=environment,
        )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-1000:]
        raise Crashed(f"The radio program {program} ended with status {done.returncode}. {said}")
    return _unframed(done.stdout)


def rows(array: bytes, columns: int) -> np.ndarray:
    """Return an array of doubles that a program wrote as a table with so many columns."""
    return np.frombuffer(array, dtype=np.float64).reshape(-1, columns)


def _framed(arrays: Iterable[bytes]) -> bytes:
    parts = []
    for array in arrays:
        parts += [_LENGTH.pack(len(array)), array]
    return b"".join(parts)


def _unframed(output: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(output):
        [length] = _LENGTH.unpack_from(output, end)
        start = end + _LENGTH.size
        end = start + length
        yield output[start:end]
