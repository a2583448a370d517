"""Reads a committed `summary.csv`, picks cells from it, and compares them seed by seed."""

import csv
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from doc_tables.estimates import Estimate
from doc_tables.markdown import ROOT
from fleetveil.metric import Metric
from fleetveil.report import declarations

FOLDER = ROOT / "docs" / "validation"


def summary(name: str, folder: Path = FOLDER) -> "Cells":
    """Return all cells of `docs/validation/NAME.csv`."""
    with (folder / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return Cells(f"{name}.csv", list(csv.DictReader(file)))


@dataclass(frozen=True)
class Cells:
    """Some rows of a summary."""

    description: str
    rows: Sequence[Mapping[str, str]]

    def where(self, dotted: Mapping[str, str | float] | None = None, /, **plain: str | float) -> "Cells":
        """Return the cells with these values, as in `where({"mechanism.stages": 4}, mechanism="psa")`.

        Text must be as the file has it, so `""` is an empty entry and `"true"` is true.
        """
        wanted = {**(dotted or {}), **plain}
        rows = [row for row in self.rows if all(_equal(row[key], value) for key, value in wanted.items())]
        if not rows:
            raise ValueError(f"{self.description} has no cell with {wanted}.")
        return Cells(f"{self.description} with {wanted}", rows)

    def estimate(self, column: str) -> Estimate:
        """Return a column's mean over the seeds. The cells must be of one setting, and all must have it."""
        by_seed: dict[int, float] = {}
        for row in self.rows:
            seed = int(row["seed"])
            if seed in by_seed:
                raise ValueError(f"{self.description} has seed {seed} twice. Narrow it down with `where`.")
            if not row.get(column):
                raise ValueError(f"{self.description} has no {column} at seed {seed}.")
            by_seed[seed] = float(row[column])
        return Estimate(by_seed, declarations.built_in().get(column, Metric(column, column)))

    def mean(self, column: str) -> float:
        """Return a column's mean over the seeds, without an interval."""
        return self.estimate(column).mean


def _equal(entry: str, wanted: str | float) -> bool:
    if isinstance(wanted, str):
        return entry == wanted
    return entry != "" and float(entry) == wanted


def difference(one: Estimate, other: Estimate) -> Estimate:
    """Return `one` minus `other`, paired by seed."""
    least, most = one.metric.range
    widest = (most - least) * abs(one.factor)
    return Estimate(_paired(one, other, lambda first, second: first - second)).within(-widest, widest)


def ratio(one: Estimate, other: Estimate) -> Estimate:
    """Return `one` divided by `other`, paired by seed."""
    return Estimate(_paired(one, other, lambda first, second: first / second)).within(0, math.inf)


def relative_difference(one: Estimate, other: Estimate) -> Estimate:
    """Return by what share `one` exceeds `other`, paired by seed. `.times(-1)` makes it a saving."""
    return Estimate(_paired(one, other, lambda first, second: first / second - 1)).within(-1, math.inf)


def _paired(one: Estimate, other: Estimate, compare: Callable[[float, float], float]) -> dict[int, float]:
    seeds = sorted(one.by_seed)
    if seeds != sorted(other.by_seed):
        raise ValueError(f"The seeds {seeds} cannot be paired with {sorted(other.by_seed)}.")
    return dict(zip(seeds, map(compare, one.values, other.values), strict=True))
