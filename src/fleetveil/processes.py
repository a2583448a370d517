"""Keeps simulators and helper programs from hanging a job, or from outliving it."""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_PR_SET_PDEATHSIG = 1
_limit_s = 0


def hang_limit_s() -> int:
    given = os.environ.get("FLEETVEIL_HANG_S", "")
    return int(given) if given.isdecimal() else 1800


def watch_for_hangs() -> None:
    """From now on a hung simulator kills this process with SIGALRM, so call it only under a supervisor."""
    global _limit_s
    _limit_s = hang_limit_s()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # A handler would never run while C code hangs.


@contextmanager
def watched() -> Iterator[None]:
    """One episode, drive or program."""
    if not _limit_s:
        yield
        return
    signal.alarm(_limit_s)
    try:
        yield
    finally:
        signal.alarm(0)


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
