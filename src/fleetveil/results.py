"""Loads a sweep's results into pandas.

This module, `fleetveil.plugin` and `fleetveil.flower` are the public API.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from fleetveil.errors import InputError, suggest
from fleetveil.experiment import publish
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.store import Store
from fleetveil.report import summary as summary_rows
from fleetveil.report.results import SweepResult

__all__ = ["model", "rounds", "summary", "transfers"]
_Folder = str | os.PathLike[str]


def summary(sweep: str, results: _Folder = "results") -> pd.DataFrame:
    """A row for each cell, with the columns of `summary.csv`."""
    columns, rows = summary_rows.table(_gather(sweep, results))
    return pd.DataFrame(rows, columns=columns)


def rounds(sweep: str, results: _Folder = "results") -> pd.DataFrame:
    """A row for each round of each finished cell, with the summary's columns that name the cell."""
    return _stacked(_gather(sweep, results), "rounds")


def transfers(sweep: str, results: _Folder = "results") -> pd.DataFrame:
    """A row for each attempt to move a signed object, with the summary's columns that name the cell."""
    return _stacked(_gather(sweep, results), "transfers")


def model(cell: str, results: _Folder = "results") -> np.ndarray:
    """A cell's last global model, shaped (groups, parameters)."""
    if not (path := Path(results).expanduser() / "cells" / cell / "model.npz").exists():
        raise InputError(
            f"{results} has no finished cell {cell}. Take a name from the summary's `cell` column."
        )
    with np.load(path) as stored:
        return np.asarray(stored["model"])


def _gather(sweep: str, results: _Folder) -> SweepResult:
    store = Store(Path(results).expanduser().absolute())
    plans = {path.parent.name: path for path in store.root.glob("sweeps/*/plan.json")}
    if not (path := plans.get(sweep) or plans.get(Path(sweep).stem)):
        hint = suggest(sweep, plans) if plans else "Name the results folder."
        raise InputError(f"{store.root} has no sweep {sweep}. {hint}")
    return publish.gather(Plan.load(path), store)


def _stacked(sweep: SweepResult, name: str) -> pd.DataFrame:
    frames = []
    for cell in sweep.cells:
        if cell.finished:
            frame = pd.read_parquet(cell.folders["cell"] / f"{name}.parquet")
            own = summary_rows.place(cell)
            frames.append(pd.DataFrame({key: [value] * len(frame) for key, value in own.items()}).join(frame))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=["cell", *sweep.axes])
