"""A user's table, from one file or a folder, as samples with their clients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from fleetveil import limits
from fleetveil.errors import InputError, suggest
from fleetveil.files import content_digest, digest
from fleetveil.tasks.data import code_pages, formats, numbers
from fleetveil.tasks.data.sheet import Sheet, comparable, joined, release_freed_memory
from fleetveil.tasks.data.table_types import Layout, Outline, Telemetry

_MOST_CATEGORIES = 100
_PLAIN_ENCODINGS = {None, "utf-8", "utf-16-le", "utf-16-be", "cp1252"}  # Parquet has none.


@dataclass(frozen=True)
class _Source:
    """A table's files as they are on disk. It keys the caches, so an edited file is read again."""

    path: Path
    tables: tuple[Path, ...]
    other_names: tuple[str, ...]
    times_ns_and_sizes: tuple[tuple[int, int], ...]

    @classmethod
    def at(cls, path: Path) -> "_Source":
        tables, other_names = formats.find_tables(path)
        stats = [table.stat() for table in tables]
        total_bytes = sum(stat.st_size for stat in stats)
        limits.check(total_bytes, limits.TABLE_BYTES, f"The size of {path}", "Use a part of it.")
        stamps = tuple((stat.st_mtime_ns, stat.st_size) for stat in stats)
        return cls(path, tuple(tables), tuple(other_names), stamps)


def read(path: Path, layout: Layout) -> Telemetry:
    """Return the table at `path`."""
    return _read(_Source.at(path), layout)


def outline(path: Path, layout: Layout) -> Outline:
    """Return the outline of the table at `path`. However many cells ask for it, the table is read once."""
    return _outline(_Source.at(path), layout)


@cache
def _outline(source: _Source, layout: Layout) -> Outline:
    table = _read(source, layout)
    return Outline(
        table.feature_names,
        table.classes,
        table.clients,
        table.rows_by_class,
        table.rows_by_client,
        table.notes,
        table.fingerprint,
    )


@lru_cache(maxsize=1)
def _read(source: _Source, layout: Layout) -> Telemetry:
    notes = [f"{name} is no CSV, TSV or Parquet file, and is left out." for name in source.other_names]
    sheets = _labelled_sheets(source, layout, notes)
    fingerprint = content_digest(source.tables)
    encodings = [sheet.encoding for sheet in sheets]
    if layout.encoding or not _PLAIN_ENCODINGS.issuperset(encodings):
        # The plain fingerprint stands for these bytes read as UTF or in a Western code page.
        fingerprint = digest([fingerprint, encodings])
    if _drop_placeholder_rows(sheets, layout, notes):
        # Samples of these files may be stored under the plain fingerprint, with the placeholder as a class.
        fingerprint = digest([fingerprint, "without placeholders"])
    columns = _numeric_columns(sheets, _feature_candidates(sheets, layout), layout.decimal, notes)
    for sheet in sheets:
        notes += [f"{sheet.path.name}: {note}" for note in sheet.notes]
    for name in layout.categories:
        columns |= _indicator_columns(sheets, name)
    if not columns:
        raise InputError(
            f"task.data: {source.path} has no column of numbers to learn from. Check task.ignore."
        )
    labels, classes = _labels(sheets, layout, source.path)
    owners, clients = _owners(sheets, layout)
    if layout.time:
        times = np.concatenate([_times(sheet, layout.time, layout.decimal) for sheet in sheets])
        order = np.lexsort((times, owners))
    else:
        order = np.argsort(owners, kind="stable")
    sheets.clear()
    feature_names = list(columns)
    # Column-major, so that the matrix grows in memory only as the columns are freed.
    features = np.empty((len(order), len(feature_names)), order="F")
    for at, name in enumerate(feature_names):
        release_freed_memory()
        features[:, at] = columns.pop(name)[order]
    if layout.client:
        notes += _note_similar_clients(clients)
    notes += _note_empty_cells(features)
    notes += _note_lacking_classes(labels, owners)
    return Telemetry(
        feature_names,
        classes,
        clients,
        rows_by_class=np.bincount(labels).tolist(),
        rows_by_client=np.bincount(owners).tolist(),
        notes=notes,
        fingerprint=fingerprint,
        features=features,
        labels=labels[order],
    )


def _labelled_sheets(source: _Source, layout: Layout, notes: list[str]) -> list[Sheet]:
    """Return the files' rows that have a label and a client, and note what is left out."""
    sheets = []
    for path in source.tables:
        sheet = formats.read_sheet(path, layout.label, layout.encoding)
        if sheet is not None and _keep_labelled_rows(sheet, layout, notes):
            sheets.append(sheet)
        else:
            notes.append(f"{path.name} has no labelled row, so it is no client.")
    if not sheets:
        raise InputError(f"task.data: {source.path} has no row with a {layout.label}. Check task.label.")
    if len(sheets) > 1 and any(sheet.guessed_code_page for sheet in sheets):
        code_pages.refuse_split_names([_names_beyond_ascii(sheet, layout) for sheet in sheets])
    return sheets


def _names_beyond_ascii(sheet: Sheet, layout: Layout) -> code_pages.FileNames:
    names = set(_names_in(sheet, layout.label, "label").unique())
    if layout.client:
        names.update(_names_in(sheet, layout.client, "client").unique())
    for category in layout.categories:
        names.update(_names_in(sheet, category, "categories").unique())
    # A byte that the guessed code page lacks is spelt out in ASCII, as in \x81.
    beyond_ascii = {name for name in names if not name.isascii() or "\\x" in name}
    return code_pages.FileNames(sheet.path.name, sheet.guessed_code_page, beyond_ascii)


def _keep_labelled_rows(sheet: Sheet, layout: Layout, notes: list[str]) -> bool:
    """Drop the rows that lack a label or a client. Return whether any row is left."""
    keep = _is_filled(_names_in(sheet, layout.label, "label"))
    if layout.client:
        keep &= _is_filled(_names_in(sheet, layout.client, "client"))
    if keep.any() and not keep.all():
        lines = sheet.cells.index[~keep]
        notes.append(
            f"{sheet.path.name}: {len(lines):,} rows, from line {lines[0]}, lack a label or a client and "
            "are left out."
        )
        sheet.cells = sheet.cells[keep]
    return bool(keep.any())


def _drop_placeholder_rows(sheets: list[Sheet], layout: Layout, notes: list[str]) -> bool:
    """Drop the rows whose label is a placeholder, such as a dash. Return whether there were any.

    Such a sign is a class after all if `+` is one too, or if only one other class would be left.
    """
    _, classes = _encode(sheets, layout.label, "label")
    placeholders = [name for name in classes if name in numbers.PLACEHOLDERS]
    if not placeholders or "+" in classes or len(classes) - len(placeholders) < 2:
        return False
    for sheet in sheets:
        labels = _names_in(sheet, layout.label, "label")
        dropped = labels[labels.isin(placeholders)]
        if len(dropped):
            notes.append(
                f"{sheet.path.name}: {len(dropped):,} rows, from line {dropped.index[0]}, have "
                f"{dropped.iloc[0]!r} for a label and are left out. If that is a class, give it a name."
            )
            sheet.cells = sheet.cells.drop(index=dropped.index)
    sheets[:] = [sheet for sheet in sheets if len(sheet.cells)]
    return True


def _is_filled(names: pd.Series) -> np.ndarray:
    return ~names.str.lower().isin(numbers.MISSING).to_numpy()


def _names_in(sheet: Sheet, column_name: str, key: str) -> pd.Series:
    """Return a column of labels, clients or categories as text."""
    column = sheet.cells[sheet.own_name(column_name, key)]
    if pd.api.types.is_string_dtype(column):
        text = column.astype(str)
    else:
        text = column.astype(object).where(column.notna(), "").astype(str)
    # A program that met an empty cell writes 3 as 3.0, and a spreadsheet marks text with an apostrophe.
    whole = text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return whole.str.removeprefix("'")


def _encode(
    sheets: Sequence[Sheet], column_name: str, key: str, compared_as: Callable[[str], str] = comparable
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into the column's sorted values, and those values as they are first spelt."""
    names = pd.concat([_names_in(sheet, column_name, key) for sheet in sheets], ignore_index=True)
    spelling_of_row, spellings = pd.factorize(names)
    _, first_spellings, value_of_spelling = np.unique(
        [compared_as(spelling) for spelling in spellings], return_index=True, return_inverse=True
    )
    return value_of_spelling[spelling_of_row], [str(spellings[at]) for at in first_spellings]


def _feature_candidates(sheets: Sequence[Sheet], layout: Layout) -> list[str]:
    """Return the columns to which the layout gives no role, as the first file spells them."""
    first = sheets[0]
    names_by_key: dict[str, Sequence[str | None]] = {
        "label": [layout.label],
        "client": [layout.client],
        "time": [layout.time],
        "categories": layout.categories,
    }
    with_a_role = _ignored_columns(sheets, layout)
    for key, names in names_by_key.items():
        with_a_role.update(comparable(first.own_name(name, key)) for name in names if name)
    for name in (layout.client, layout.time, *layout.categories):
        if name and comparable(name) == comparable(layout.label):
            raise InputError(
                f"task.label: {layout.label} is also the client, the time or a category. Give it one role."
            )
    known = with_a_role | set(map(comparable, first.cells.columns))
    for sheet in sheets:
        extra = set(map(comparable, sheet.cells.columns)) - known
        if extra:
            raise InputError(
                f"task.data: {sheet.path} has a column {min(extra)}, which {first.path} lacks. Remove it, "
                "or add it to task.ignore."
            )
    return [name for name in first.cells.columns if comparable(name) not in with_a_role]


def _ignored_columns(sheets: Sequence[Sheet], layout: Layout) -> set[str]:
    """Return the comparable names of the ignored columns. Each must be in at least one file."""
    present: set[str] = set()
    for sheet in sheets:
        present.update(sheet.cells.columns)
    for name in layout.ignore:
        if name and comparable(name) not in map(comparable, present):
            raise InputError(f"task.ignore: {sheets[0].path} has no column {name}. {suggest(name, present)}")
    return set(map(comparable, layout.ignore))


def _numeric_columns(
    sheets: Sequence[Sheet], names: list[str], decimal: str, notes: list[str]
) -> dict[str, np.ndarray]:
    """Return those of the named columns that hold numbers, joined over the files, and note the others."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in names}
    first_file_with_text: dict[str, Path] = {}
    for sheet in sheets:
        own_names = [sheet.own_name(name, "data") for name in names]
        found = numbers.take_numbers(sheet, own_names, decimal)
        for name, own_name in zip(names, own_names, strict=True):
            if own_name in found:
                pieces[name].append(found.pop(own_name))
            else:
                first_file_with_text.setdefault(name, sheet.path)
    columns = {}
    for name in names:
        has_numbers = not all(np.isnan(piece).all() for piece in pieces[name])
        has_text = name in first_file_with_text
        if has_numbers and has_text:
            raise InputError(
                f"task.data: {name} holds text in {first_file_with_text[name]}, and numbers in other files. "
                "Mend it."
            )
        if has_numbers:
            notes += _note_files_without_per_cent(sheets, name, pieces[name])
            columns[name] = joined(pieces.pop(name))
            release_freed_memory()
        elif has_text:
            notes.append(
                f"The column {name} holds text and is left out. To use it, add it to task.categories."
            )
        else:
            notes.append(f"The column {name} is empty.")
    return columns


def _note_files_without_per_cent(sheets: Sequence[Sheet], name: str, pieces: list[np.ndarray]) -> list[str]:
    """Return a note if a column has 41% in one file and 40 in another. `pieces` are each file's values."""
    in_per_cent = [sheet.path for sheet in sheets if sheet.own_name(name, "data") in sheet.in_per_cent]
    for sheet, values in zip(sheets, pieces, strict=True):
        if in_per_cent and sheet.path not in in_per_cent and (np.abs(values) > 1).any():
            return [
                f"{name} has per cent signs in {in_per_cent[0].name}, where it is divided by 100, and none "
                f"in {sheet.path.name}. Give them to all files or to none."
            ]
    return []


def _indicator_columns(sheets: Sequence[Sheet], name: str) -> dict[str, np.ndarray]:
    """Return a column of truth values for each value of a category."""
    codes, values = _encode(sheets, name, "categories")
    limits.check(len(values), _MOST_CATEGORIES, f"The number of values of {name}", "Add it to task.ignore.")
    return {f"{name}={value}": codes == at for at, value in enumerate(values) if value}


def _labels(sheets: Sequence[Sheet], layout: Layout, path: Path) -> tuple[np.ndarray, list[str]]:
    """Return each row's class, and the classes' names."""
    labels, classes = _encode(sheets, layout.label, "label")
    limits.check(
        len(classes), limits.TABLE_CLASSES, f"The number of classes in {layout.label}", "Check task.label."
    )
    if len(classes) < 2:
        raise InputError(
            f"task.label: in {path} every row has the {layout.label} {classes[0]}. Name a column that varies."
        )
    return labels, classes


def _owners(sheets: Sequence[Sheet], layout: Layout) -> tuple[np.ndarray, list[str]]:
    """Return each row's client, and the clients' names."""
    if layout.client:
        # Hashed or encoded ids may differ in case alone, so they are compared exactly.
        return _encode(sheets, layout.client, "client", compared_as=str)
    owners = np.repeat(range(len(sheets)), [len(sheet.cells) for sheet in sheets])
    return owners, [sheet.path.name for sheet in sheets]


def _times(sheet: Sheet, column_name: str, decimal: str) -> np.ndarray:
    """Return each row's time as a number, which for an ISO time is the seconds since 1970."""
    name = sheet.own_name(column_name, "time")
    cells = sheet.cells[name]
    times = numbers.take_numbers(sheet, [name], decimal).get(name)
    if times is None:
        dates = pd.to_datetime(cells.astype(str), format="ISO8601", utc=True, errors="coerce")
        times = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    wrong_lines = cells.index[np.isnan(times)]
    if len(wrong_lines):
        raise InputError(
            f"task.time: {sheet.path}, line {wrong_lines[0]}, has {cells[wrong_lines[0]]!r}, which is "
            "neither a number nor a time such as 2026-01-31 08:00:00. Mend it; or if the rows are in "
            "order, move the column from task.time to task.ignore."
        )
    return times


def _note_similar_clients(clients: list[str]) -> list[str]:
    """Return a note on the first two clients whose names differ only in case or spacing."""
    spellings: dict[str, str] = {}
    for client in clients:
        other = spellings.setdefault(comparable(client), client)
        if other != client:
            return [f"{other!r} and {client!r} count as two clients. If they are one, spell them alike."]
    return []


def _note_empty_cells(features: np.ndarray) -> list[str]:
    empty = sum(np.count_nonzero(np.isnan(column)) for column in features.T)
    if not empty:
        return []
    return [f"{empty:,} of {features.size:,} cells are empty, and take their column's training mean."]


def _note_lacking_classes(labels: np.ndarray, owners: np.ndarray) -> list[str]:
    holds = np.zeros((owners.max() + 1, labels.max() + 1), dtype=bool)
    holds[owners, labels] = True
    lacking = np.count_nonzero(~holds.all(axis=1))
    if not lacking:
        return []
    return [f"{lacking} of {len(holds)} clients lack a class. They train on the classes that they have."]
