"""A sweep's results as the report reads them."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fleetveil.files import read_json

UTILITY = (
    "travel_time_s",
    "arrival_rate",
    "accuracy",
    "time_loss_s",
    "waiting_time_s",
    "teleported",
    "never_inserted",
)
_EPSILONS = ("eps_parameter", "eps_pair", "eps_peer", "eps_upload", "eps_run", "eps_run_peer", "eps_audit")


@dataclass
class CellResult:
    name: str
    status: str
    detail: str
    config: dict[str, Any]
    axes: dict[str, Any]
    folders: dict[str, Path]  # The finished ones, by role.

    @property
    def finished(self) -> bool:
        return "cell" in self.folders

    def read(self, name: str) -> Any:
        return read_json(self.folders["cell"] / f"{name}.json")

    @property
    def unit(self) -> str | None:
        """What the cell's `mechanism.epsilon` is for."""
        mechanism = self.config["mechanism"]
        return mechanism.get("unit", "parameter") if mechanism.get("epsilon") is not None else None

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return pd.read_parquet(self.folders["cell"] / "rounds.parquet")

    @cached_property
    def figures(self) -> dict[str, float]:
        """Every figure that applies to the cell, under its name in `summary.csv`."""
        if not self.finished:
            return {}
        rounds, privacy = self.rounds, self.read("privacy")
        late = rounds.tail(math.ceil(len(rounds) / 10))
        found = {
            **{name: late[name].mean() for name in UTILITY if name in late},
            "aggregation_mse": rounds["aggregation_mse"].mean(),
            "updates_per_round": rounds["updates"].mean(),
            "downlink_reach": rounds["downlink_reach"].mean(),
            "non_finite_updates": rounds["non_finite_updates"].sum(),
            **{f"calibrated_{name}": privacy["calibration"].get(name) for name in ("mixing", "sigma")},
            **self.read("training")["communication"],
            **{name: privacy[name] for name in (*_EPSILONS, "delta")},
        }
        for name, scores in self.read("attacks").items():
            found[f"{name}_accuracy"] = scores["accuracy"]
            found[f"{name}_shuffled_accuracy"] = scores.get("shuffled_accuracy")
            found |= {
                f"{name}_{who}_accuracy": own["accuracy"] for who, own in scores.get("attackers", {}).items()
            }
            found["attack_chance"] = scores["chance"]
        numbers = {name: float(value) for name, value in found.items() if value is not None}
        return {name: value for name, value in numbers.items() if not math.isnan(value)}


@dataclass
class Series:
    """The finished cells that differ only in their seed."""

    cells: list[CellResult]

    @property
    def config(self) -> dict[str, Any]:
        return self.cells[0].config

    @property
    def mechanism(self) -> str:
        return str(self.config["mechanism"]["name"])

    @property
    def link(self) -> str:
        return str(self.config["link"]["name"])

    @property
    def unit(self) -> str | None:
        return self.cells[0].unit

    @property
    def setting(self) -> dict[str, Any]:
        """Its place on the axes that apply to it, mechanism and seed aside."""
        axes = self.cells[0].axes
        return {
            key: value
            for key, value in axes.items()
            if key not in ("mechanism", "seed") and value is not None
        }

    @property
    def label(self) -> str:
        epsilon = self.config["mechanism"].get("epsilon")
        shown = {} if epsilon is None else {"mechanism.epsilon": epsilon}
        if self.unit not in (None, "parameter"):
            shown["mechanism.unit"] = self.unit
        return f"{self.mechanism} {in_words(shown | self.setting)}".strip()

    def values(self, figure: str) -> np.ndarray:
        return np.array([cell.figures[figure] for cell in self.cells if figure in cell.figures])

    def mean(self, figure: str) -> float:
        values = self.values(figure)
        return float(values.mean()) if len(values) else math.nan

    def uploads(self) -> pd.DataFrame:
        """Every attempt at an upload."""
        frames = [pd.read_parquet(cell.folders["cell"] / "transfers.parquet") for cell in self.cells]
        return pd.concat([frame[frame["phase"] == "upload"] for frame in frames])

    def attackers(self) -> dict[str, list[dict[str, Any]]]:
        """Each origin attacker's scores, for each seed."""
        found: dict[str, list[dict[str, Any]]] = {}
        for cell in self.cells:
            for name, scores in cell.read("attacks").get("origin", {}).get("attackers", {}).items():
                found.setdefault(name, []).append(scores)
        return found

    def baselines(self) -> dict[str, dict[str, float]]:
        return dict(read_json(self.cells[0].folders["scenario"] / "baselines.json"))


@dataclass
class SweepResult:
    name: str
    description: str
    axes: list[str]
    cells: list[CellResult]

    @cached_property
    def series(self) -> list[Series]:
        groups: dict[str, list[CellResult]] = {}
        for cell in self.cells:
            if cell.finished:
                groups.setdefault(json.dumps(cell.config | {"seed": None}), []).append(cell)
        return [Series(cells) for cells in groups.values()]


def facets(series: Sequence[Series], across: str = "") -> list[tuple[str, list[Series]]]:
    """A panel for each setting. A mechanism to which an axis does not apply is in all of its panels."""
    own = [{(key, repr(value)) for key, value in one.setting.items() if key != across} for one in series]
    found = {}
    for one, setting in zip(series, own, strict=True):
        if not any(setting < other for other in own):
            title = in_words({key: value for key, value in one.setting.items() if key != across})
            found[title] = [member for member, theirs in zip(series, own, strict=True) if theirs <= setting]
    return list(found.items())


def in_words(setting: dict[str, Any]) -> str:
    symbols = {"mechanism.epsilon": "ε", "mechanism.mixing": "λ"}
    return " ".join(
        f"{symbols.get(key, key.rpartition('.')[2])}={f'{value:g}' if isinstance(value, float) else value}"
        for key, value in setting.items()
    )


def links_of(series: Iterable[Series]) -> str:
    return ", ".join(sorted({one.link for one in series}))
