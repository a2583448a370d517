"""A user's table, from one file or a folder, as samples with their clients."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from fleetveil import limits
from fleetveil.errors import InputError, suggest
from fleetveil.files import content_digest
from fleetveil.tasks.data import numbers, sheets
from fleetveil.tasks.data.sheets import Sheet, plain

_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Layout:
    label: str
    client: str | None
    time: str | None
    ignore: tuple[str, ...]
    categories: tuple[str, ...]
    decimal: str


@dataclass(frozen=True)
class Telemetry:
    features: np.ndarray  # NaN for an empty cell. Each client's rows are in the order of time.
    labels: np.ndarray
    owners: np.ndarray
    feature_names: list[str]
    classes: list[str]
    clients: list[str]
    notes: list[str]
    fingerprint: str


def files(path: Path) -> tuple[list[Path], list[str]]:
    """The tables, and the names of a folder's other entries."""
    if not path.exists():
        raise InputError(
            f"task.data: {path} does not exist. Name a CSV, TSV or Parquet file, or a folder of them."
        )
    if path.is_file():
        return [path], []
    entries = [
        entry
        for entry in sorted(path.iterdir())
        if not re.match(r"[.~]|_SUCCESS$|(readme|licen[cs]e)(\.|$)", entry.name, re.IGNORECASE)
    ]
    found = [
        e
        for e in entries
        if e.is_file() and re.sub(r"\.(gz|bz2)$", "", e.name.lower()).endswith(sheets.SUFFIXES)
    ]
    if not found:
        raise InputError(
            f"task.data: {path} holds no {', '.join(sheets.SUFFIXES)} file. Name the folder that does."
        )
    return found, [entry.name for entry in entries if entry not in found]


def read(path: Path, layout: Layout) -> Telemetry:
    paths, skipped = files(path)
    limits.check(
        sum(p.stat().st_size for p in paths), limits.TABLE_BYTES, f"The size of {path}", "Use a part of it."
    )
    return _read(
        path, tuple((one, one.stat().st_mtime_ns, one.stat().st_size) for one in paths), (*skipped,), layout
    )


@lru_cache(maxsize=2)
def _read(
    path: Path, stamped: tuple[tuple[Path, int, int], ...], skipped: Sequence[str], layout: Layout
) -> Telemetry:
    notes = [f"{name} is no CSV, TSV or Parquet file, and is left out." for name in skipped]
    paths = [one for one, _, _ in stamped]
    usable = {one: sheet for one in paths if (sheet := _labelled(one, layout, notes))}
    if not usable:
        raise InputError(f"task.data: {path} has no row with a {layout.label}. Check task.label.")
    first = next(iter(usable.values()))
    roles: dict[str, Sequence[str | None]] = {
        "label": [layout.label],
        "client": [layout.client],
        "time": [layout.time],
    }
    named: dict[str, Sequence[str | None]] = {
        **roles,
        "ignore": layout.ignore,
        "categories": layout.categories,
    }
    special = {plain(_column(first, key, name)) for key, names in named.items() for name in names if name}
    if plain(layout.label) in map(plain, [layout.client, layout.time, *layout.categories]):
        raise InputError(
            f"task.label: {layout.label} is also the client, the time or a category. Give it one role."
        )
    names = [name for name in first.cells.columns if plain(name) not in special]
    for sheet in usable.values():
        if extra := {*map(plain, sheet.cells.columns)} - special - {*map(plain, names)}:
            raise InputError(
                f"task.data: {sheet.path} has a column {min(extra)}, which {first.path} lacks. Remove it."
            )

    def text(key: str, name: str) -> pd.Series:
        return pd.concat([_text(s.cells[_column(s, key, name)]) for s in usable.values()], ignore_index=True)

    columns = _numeric_columns(list(usable.values()), names, layout.decimal, notes)
    notes += [f"{sheet.path.name}: {note}" for sheet in usable.values() for note in sheet.notes]
    for name in layout.categories:
        codes, values = _encode(text("categories", name))
        limits.check(
            len(values), _MOST_CATEGORIES, f"The number of values of {name}", "Add it to task.ignore."
        )
        columns |= {f"{name}={value}": codes == at for at, value in enumerate(values) if value}
    if not columns:
        raise InputError(f"task.data: {path} has no column of numbers to learn from. Check task.ignore.")
    labels, classes = _encode(text("label", layout.label))
    limits.check(
        len(classes), limits.TABLE_CLASSES, f"The number of classes in {layout.label}", "Check task.label."
    )
    if len(classes) < 2:
        raise InputError(
            f"task.label: in {path} every row has the {layout.label} {classes[0]}. Name a column that varies."
        )
    if layout.client:
        owners, clients = _encode(text("client", layout.client), str)
    else:
        owners = np.repeat(range(len(usable)), [len(sheet.cells) for sheet in usable.values()])
        clients = [one.name for one in usable]
    times = (
        np.concatenate([_times(s, layout) for s in usable.values()])
        if layout.time
        else np.arange(len(labels))
    )
    order = np.lexsort((times, owners))
    features = np.column_stack(list(columns.values())).astype(float)
    if empty := int(np.isnan(features).sum()):
        notes.append(
            f"{empty:,} of {features.size:,} cells are empty, and take their column's training mean."
        )
    if lacking := sum(len(np.unique(labels[owners == at])) < len(classes) for at in range(len(clients))):
        notes.append(
            f"{lacking} of {len(clients)} clients lack a class. They train on the classes that they have."
        )
    return Telemetry(
        features[order],
        labels[order],
        owners[order],
        list(columns),
        classes,
        clients,
        notes,
        content_digest(paths),
    )


def _column(sheet: Sheet, key: str, name: str) -> str:
    for own in sheet.cells.columns:
        if plain(own) == plain(name):
            return str(own)
    raise InputError(f"task.{key}: {sheet.path} has no column {name}. {suggest(name, sheet.cells.columns)}")


def _text(column: pd.Series) -> pd.Series:
    """A label or a name. A program that met an empty cell writes 3 as 3.0."""
    text = column.astype(object).where(column.notna(), "").astype(str)
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True).str.replace(r"^'", "", regex=True)


def _encode(text: pd.Series, same: Callable[[str], str] = plain) -> tuple[np.ndarray, list[str]]:
    """By default, spellings that differ only in case or spacing are one value."""
    codes, spellings = pd.factorize(text)
    values, first, merged = np.unique(
        [same(one) for one in spellings], return_index=True, return_inverse=True
    )
    return merged[codes], [str(spellings[at]) for at in first[: len(values)]]


def _labelled(path: Path, layout: Layout, notes: list[str]) -> Sheet | None:
    """The rows that have a label and a client."""
    if sheet := sheets.read(path, layout.label):
        keep = ~_text(sheet.cells[_column(sheet, "label", layout.label)]).str.lower().isin(numbers.MISSING)
        if layout.client:
            keep &= ~_text(sheet.cells[_column(sheet, "client", layout.client)]).str.lower().isin(
                numbers.MISSING
            )
        if keep.any() and not keep.all():
            first = keep.index[~keep][0]
            notes.append(
                f"{path.name}: {(~keep).sum():,} rows, from line {first}, lack a label or a client and "
                "are left out."
            )
        if keep.any():
            return replace(sheet, cells=sheet.cells[keep])
    notes.append(f"{path.name} has no labelled row, so it is no client.")
    return None


def _numeric_columns(
    usable: Sequence[Sheet], names: list[str], decimal: str, notes: list[str]
) -> dict[str, np.ndarray]:
    converted = []
    for sheet in usable:
        own = {name: _column(sheet, "data", name) for name in names}
        found = numbers.convert(sheet, list(own.values()), decimal)
        converted.append({name: found[spelt] for name, spelt in own.items() if spelt in found})
    columns = {}
    for name in names:
        worded = [sheet.path for sheet, found in zip(usable, converted, strict=True) if name not in found]
        values = np.concatenate([np.empty(0), *(found[name] for found in converted if name in found)])
        if np.isnan(values).all():
            advice = (
                "holds text and is left out. To use it, add it to task.categories" if worded else "is empty"
            )
            notes.append(f"The column {name} {advice}.")
        elif worded:
            raise InputError(
                f"task.data: {name} holds text in {worded[0]}, and numbers in other files. Mend it."
            )
        else:
            columns[name] = values
    return columns


def _times(sheet: Sheet, layout: Layout) -> np.ndarray:
    name = _column(sheet, "time", layout.time or "")
    if (times := numbers.convert(sheet, [name], layout.decimal).get(name)) is None:
        dates = pd.to_datetime(sheet.cells[name], format="ISO8601", utc=True, errors="coerce")
        times = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    if len(wrong := sheet.cells.index[np.isnan(times)]):
        raise InputError(
            f"task.time: {sheet.path}, line {wrong[0]}, has {sheet.cells[name][wrong[0]]!r}, which is "
            "neither a number nor a time such as 2026-01-31 08:00:00. Mend it; or if the rows are in "
            "order, move the column from task.time to task.ignore."
        )
    return times
