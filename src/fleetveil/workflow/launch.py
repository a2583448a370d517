"""Starts Snakemake in this process, for a run that a command has planned."""

import contextlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from snakemake import cli
from snakemake.logging import logger

from fleetveil.locations import BUNDLED
from fleetveil.report import databases
from fleetveil.workflow import SNAKEFILE
from fleetveil.workflow.controller import Controller
from fleetveil.workflow.run import Run
from fleetveil.workflow.snakefile import Snakefile

_PROFILES = BUNDLED / "workflow" / "profiles"


def launch(
    run: Run, cores: int, profile: str | None, targets: Sequence[str] = (), forced: Sequence[str] = ()
) -> bool:
    """Make the targets, or the whole sweep, and return whether that succeeded.

    The targets and the forced files are paths within the results folder.
    """
    options = [
        "--snakefile",
        SNAKEFILE,
        "--workflow-profile",
        str(_PROFILES / "default"),
        "--cores",
        str(cores),
    ]
    if profile:
        options += ["--profile", _find_profile(profile)]
    run.store.create()
    with run.store.running():  # A second run is refused now, and not after its DAG has been built.
        pass
    _settle_environment(run)
    working_folder = _choose_working_folder(run)
    # A job on a cluster reads these to find its order.
    options += ["--config", f"sweep={run.sweep_name}.yaml", f"results={run.path('.')}/"]
    if forced:
        options += ["--forcerun", *map(run.path, forced)]
    controller = Snakefile.handed_over = Controller(run, for_command=True)
    logger.addFilter(_is_a_problem)
    try:
        with contextlib.chdir(working_folder):
            cli.main([*map(run.path, targets), *options])
    except SystemExit as ending:
        if ending.code == 2:  # The controller has refused the run, and said why.
            raise
        return not ending.code
    finally:
        controller.release()
        Snakefile.handed_over = None
    return True


def _settle_environment(run: Run) -> None:
    """Set the variables whose meaning would change with the working folder, or with a read-only home."""
    if databases.remote_uri():
        os.environ["MLFLOW_TRACKING_URI"] = databases.remote_uri()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    nearest_existing = next(folder for folder in [cache, *cache.parents] if folder.exists())
    if not os.access(nearest_existing, os.W_OK):
        os.environ["XDG_CACHE_HOME"] = str(run.store.root / ".cache")


def _choose_working_folder(run: Run) -> Path:
    """Share Snakemake's records with a Snakefile here, or else keep them among the results."""
    here = Path.cwd()
    run.seen_from(here)
    if (here / "Snakefile").exists() and run.store.root.is_relative_to(here) and run.has_plain_paths():
        return here
    run.seen_from(run.store.root)
    return run.store.root


def _find_profile(profile: str) -> str:
    """Return a profile's folder. Any other name is left to Snakemake, which has its own search path."""
    for folder in (Path(profile), Path("profiles", profile), _PROFILES / profile):
        if any(folder.glob("config*.yaml")):
            return str(folder.absolute())
    return profile


def _is_a_problem(record: logging.LogRecord) -> bool:
    """Keep Snakemake's warnings and errors. The progress display takes the place of its other lines."""
    return record.levelno >= logging.WARNING
