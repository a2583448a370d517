"""Runs a job in a child process, so that a crash or a hang is survived and named.

The child ends with its supervisor, and a job on the controller's own machine ends with the controller.
A job on a cluster goes on, and the next run finds its artifact or waits for its lock.
"""

import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from fleetveil import processes
from fleetveil.errors import Crashed

TRY_AGAIN = 75
_CONTROLLER = "FLEETVEIL_CONTROLLER"


def _place() -> str:
    return f"{socket.gethostname()} {os.environ.get('SLURM_JOB_ID')}"


def become_controller() -> None:
    os.environ[_CONTROLLER] = f"{_place()} {os.getpid()}"


def _controller_is_gone() -> bool:
    place, _, pid = os.environ.get(_CONTROLLER, "").rpartition(" ")
    if place != _place():
        return False
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def supervise(attempt: Callable[[bool], int], name: str) -> int:
    """`attempt` is told whether it is the last, and returns an exit status."""

    def work(last: bool) -> None:
        processes.die_with_parent()
        processes.watch_for_hangs()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.exit(attempt(last))

    for last in (False, True):
        child = multiprocessing.get_context("fork").Process(target=work, args=(last,))
        child.start()
        try:
            while child.exitcode is None:
                if _controller_is_gone():
                    return 1
                child.join(0.5)
        finally:
            child.kill()
            child.join()
        if child.exitcode in (-signal.SIGINT, -signal.SIGTERM):
            return 130
        if child.exitcode >= 0 and child.exitcode != TRY_AGAIN:
            return child.exitcode
        if not last:
            print(f"{name}: {_cause(child.exitcode)} Trying once more, from any checkpoint.", flush=True)
    raise Crashed(f"{_cause(child.exitcode or 0)} It happened twice. The same command tries again.")


def _cause(exit_code: int) -> str:
    if exit_code == -signal.SIGALRM:
        return (
            f"A simulator gave no answer in {processes.hang_limit_s()} s; FLEETVEIL_HANG_S sets that limit."
        )
    if exit_code == -signal.SIGKILL:
        return "The job was killed, as happens when memory runs out."
    return (
        f"A simulator crashed with {signal.Signals(-exit_code).name}."
        if exit_code < 0
        else "A simulator crashed."
    )
