"""The arguments and options that several commands share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SWEEP] [OVERRIDE]...", help="A sweep's name or file, then overrides such as seed=0,1."
    ),
]
CellName = Annotated[str, typer.Argument(metavar="CELL", help="The cell's name, or a unique part of it.")]
Results = Annotated[Path, typer.Option("--results", metavar="DIR", help="The results folder.")]
Cores = Annotated[str, typer.Option("--cores", "-c", metavar="N", help="The number of jobs at once, or all.")]
Profile = Annotated[
    str | None, typer.Option("--profile", metavar="P", help="A Snakemake profile: slurm, or your own folder.")
]
DEFAULT_RESULTS = Path("results")


def sweep_and_overrides(words: Sequence[str] | None, default_sweep: str) -> tuple[str, list[str]]:
    """Return the sweep that the first word names, or else the default one, and the overrides."""
    words = list(words or [])
    if words and (Path(words[0]).is_file() or not ("=" in words[0] or _removes_a_key(words[0]))):
        return words[0], words[1:]
    return default_sweep, words


def _removes_a_key(word: str) -> bool:
    return word.startswith("~") and "/" not in word


def count_cores(cores: str) -> int:
    if cores == "all":
        return len(os.sched_getaffinity(0))
    if not cores.isdecimal() or int(cores) < 1:
        raise typer.BadParameter("give a whole number from 1 up, or all", param_hint="--cores")
    return int(cores)
