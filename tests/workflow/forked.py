"""Runs `python -m MODULE` in a process of its own, forked from one that has imported Snakemake already.

Those imports are most of what a dry run costs. The jobs that a command starts are new interpreters as ever.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["fleetveil.cli", "fleetveil.workflow.launch"])


def run_module(module, words, folder):
    """Return the command's exit status and what it printed, as `subprocess.run` does."""
    arguments = [module, *map(str, words)]
    with tempfile.TemporaryDirectory() as temporary:
        stdout = Path(temporary, "stdout")
        stderr = Path(temporary, "stderr")
        process = _PROCESSES.Process(target=_main, args=(arguments, folder, dict(os.environ), stdout, stderr))
        process.start()
        process.join()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, stdout.read_text(), stderr.read_text()
        )


def _main(arguments, folder, environment, stdout, stderr):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for path, stream in [(stdout, sys.stdout), (stderr, sys.stderr)]:
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
