"""`fleetveil init`: a study to start from."""

from pathlib import Path
from typing import Annotated

import typer

from fleetveil.errors import InputError
from fleetveil.files import write_text
from fleetveil.locations import BUNDLED

_TEMPLATE = BUNDLED / "conf" / "study"
_SOURCES = {
    "study.yaml": _TEMPLATE / "study.yaml",
    "my_mechanism.py": _TEMPLATE / "my_mechanism.py",
    "Snakefile": _TEMPLATE / "Snakefile",
    "profiles/default/config.yaml": _TEMPLATE / "profile.yaml",
    "profiles/slurm/config.yaml": BUNDLED / "workflow" / "profiles" / "slurm" / "config.yaml",
}


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="It need not exist.")]) -> None:
    """Write a study to start from: a sweep, a mechanism of its own, and a Snakefile that includes ours."""
    folder = folder.expanduser()
    taken = [name for name in _SOURCES if (folder / name).exists()]
    if taken:
        raise InputError(f"{folder} already has {', '.join(taken)}. Name another folder.")
    try:
        for name, source in _SOURCES.items():
            write_text(folder / name, source.read_text(encoding="utf-8"))
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None
    print(f"Wrote {', '.join(_SOURCES)}.")
    print(f"In {folder}, run: fleetveil run study.yaml, or snakemake --cores all")
