"""A sweep's results as the report reads them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fleetveil.files import read_json
from fleetveil.metric import Metric
from fleetveil.report.selection import contest, identity

_PATHS = ("scenario.map", "scenario.demand", "task.data")
_ROUND_MEANS = {
    "aggregation_mse": "aggregation_mse",
    "updates_per_round": "updates",
    "downlink_reach": "downlink_reach",
}
_ROUND_MEANS |= {
    "rounds_released": "released",
    "clipped_coordinates": "clipped_coordinates",
    "backhaul_bytes": "backhaul_bytes",
}


@dataclass
class CellResult:
    name: str
    status: str
    detail: str
    config: dict[str, Any]
    axes: dict[str, Any]
    folders: dict[str, Path]  # The finished ones, by role.
    eps_released: float | None = None  # The run's ε with its ledger's later releases.
    declared: Sequence[Metric] = ()  # The declarations of its plug-ins and stages.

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
    def utility(self) -> list[str]:
        """The figures of the task's evaluation."""
        untrained = self.read("training")["untrained"]
        return [name for name in self.rounds if name in untrained or name == "ensemble_accuracy"]

    @cached_property
    def attack_figures(self) -> dict[str, float]:
        found: dict[str, float] = {}
        for name, scores in self.read("attacks").items():
            numbers = {key: value for key, value in scores.items() if isinstance(value, int | float)}
            numbers |= {
                f"{who}_accuracy": own["accuracy"] for who, own in scores.get("attackers", {}).items()
            }
            found |= {
                "attack_chance" if key == "chance" else f"{name}_{key}": value
                for key, value in numbers.items()
            }
        return found

    @cached_property
    def stored_metrics(self) -> dict[str, float]:
        """Return what the cell's stages wrote to a `metrics.json`."""
        found: dict[str, float] = {}
        for folder in self.folders.values():
            if (folder / "metrics.json").exists():
                found |= read_json(folder / "metrics.json")
        return found

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Every figure that applies to the cell, under its name in `summary.csv`."""
        if not self.finished:
            return {}
        rounds, privacy, training = self.rounds, self.read("privacy"), self.read("training")
        late = rounds.tail(math.ceil(len(rounds) / 10))
        found = {
            **{name: late[name].mean() for name in self.utility},
            **{name: rounds[column].mean() for name, column in _ROUND_MEANS.items() if column in rounds},
            **{name: rounds[name].sum() for name in ("non_finite_updates", "carries") if name in rounds},
            **{f"calibrated_{name}": privacy["calibration"].get(name) for name in ("mixing", "sigma")},
            **training["communication"],
            **{name: value for name, value in privacy.items() if name.startswith("eps_") or name == "delta"},
            "payload_bits": privacy["design"].get("payload_bits"),
            "validation_score": training["validation"]["score"],
        }
        if self.eps_released:
            # The other figures are training's, and do not cover all that was shown.
            found |= {
                "eps_run": min(max(self.eps_released, found["eps_run"]), found["eps_run_all_stages"]),
                "eps_run_peer": None,
            }
            found |= {"eps_upload": None, "eps_upload_peer": None}
        found |= self.attack_figures | self.stored_metrics
        numbers = {name: float(value) for name, value in found.items() if value is not None}
        return {name: value for name, value in numbers.items() if not math.isnan(value)}


@dataclass
class Series:
    """The finished cells that differ only in their seed."""

    cells: list[CellResult]
    tuned: Sequence[str] = ()  # The axes on which it was chosen.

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
        axes = dict(self.cells[0].axes)
        # An option that is switched off is a setting of its own. ε and σ are null only when the other
        # is given.
        for field, value in self.config["mechanism"].items():
            if value is None and f"mechanism.{field}" in axes and field not in ("epsilon", "sigma"):
                axes[f"mechanism.{field}"] = "off"
        return {
            key: value
            for key, value in axes.items()
            if key not in ("mechanism", "seed", *self.tuned) and value is not None
        }

    @property
    def label(self) -> str:
        epsilon = self.config["mechanism"].get("epsilon")
        shown = {} if epsilon is None else {"mechanism.epsilon": epsilon}
        if self.unit not in (None, "parameter"):
            shown["mechanism.unit"] = self.unit
        chosen = {key: value for key in self.tuned if (value := self.cells[0].axes[key]) is not None}
        return f"{self.mechanism} {in_words(shown | self.setting | chosen)}".strip()

    def values(self, figure: str) -> np.ndarray:
        return np.array([cell.metrics[figure] for cell in self.cells if figure in cell.metrics])

    def mean(self, figure: str) -> float:
        values = self.values(figure)
        return float(values.mean()) if len(values) else math.nan

    def attempts(self, *columns: str) -> pd.DataFrame:
        """Of every seed, without set-up."""
        paths = [cell.folders["cell"] / "transfers.parquet" for cell in self.cells]
        return pd.concat(
            [
                pd.read_parquet(path, columns=["phase", *columns], filters=[("round", ">", 0)])
                for path in paths
            ]
        )

    @property
    def attack(self) -> str:
        return str(self.config["attack"]["name"])

    def attackers(self) -> dict[str, list[dict[str, Any]]]:
        """Each attacker's scores, for each seed."""
        found: dict[str, list[dict[str, Any]]] = {}
        for cell in self.cells:
            for attack, scores in cell.read("attacks").items():
                for name, own in scores.get("attackers", {attack: scores}).items():
                    if "accuracy" in own and "chance" in scores:
                        found.setdefault(name, []).append(own)
        return found

    def baselines(self) -> dict[str, dict[str, float]]:
        scenario = self.cells[0].folders.get("scenario")
        return (
            dict(read_json(scenario / "baselines.json"))
            if scenario and "travel_time_s" in self.cells[0].utility
            else {}
        )


@dataclass
class SweepResult:
    name: str
    description: str
    axes: list[str]
    cells: list[CellResult]
    select: Sequence[str] = ()

    @cached_property
    def candidates(self) -> list[list[Series]]:
        """For each contest, the settings that it tried."""
        contests: dict[str, dict[str, list[CellResult]]] = {}
        for cell in self.cells:
            if cell.finished:
                tried = contests.setdefault(contest(cell.config, self.axes, self.select), {})
                tried.setdefault(identity(cell.config, ["seed"]), []).append(cell)
        return [[Series(cells, self.select) for cells in tried.values()] for tried in contests.values()]

    @cached_property
    def series(self) -> list[Series]:
        """Each contest's best on validation data.

        A setting that lost seeds to failures cannot win by that.
        """

        def standing(one: Series) -> tuple[int, float]:
            return len(one.values("validation_score")), np.nan_to_num(
                one.mean("validation_score"), nan=-np.inf
            )

        return [max(tried, key=standing) for tried in self.candidates]


def facets(series: Sequence[Series], across: str = "") -> list[tuple[str, list[Series]]]:
    """A panel for each setting. A mechanism to which an axis does not apply is in all of its panels."""
    own = [{(key, repr(value)) for key, value in one.setting.items() if key != across} for one in series]
    found = {}
    for one, setting in zip(series, own, strict=True):
        if not any(setting < other for other in own):
            title = wrapped(in_words({key: value for key, value in one.setting.items() if key != across}))
            found[title] = [member for member, theirs in zip(series, own, strict=True) if theirs <= setting]
    return list(found.items())


def wrapped(label: str) -> str:
    """To fit above a panel, or beside a row."""
    return textwrap.fill(label, 36, break_long_words=False, break_on_hyphens=False)


def in_words(setting: dict[str, Any]) -> str:
    symbols = {
        "mechanism.epsilon": "ε",
        "mechanism.mixing": "λ",
        "mechanism.sigma": "σ",
        "mechanism.rotation": "γ",
    }
    symbols |= {"federation.group_size": "K"}
    setting = {key: Path(value).name if key in _PATHS else value for key, value in setting.items()}
    return " ".join(_word(symbols.get(key, key.rpartition(".")[2]), value) for key, value in setting.items())


def _word(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    if isinstance(value, list):
        return f"{name}=[{','.join(map(str, value))}]"
    return f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"


def links_of(series: Iterable[Series]) -> str:
    return ", ".join(sorted({one.link for one in series}))
