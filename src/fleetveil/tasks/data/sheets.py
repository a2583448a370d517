"""Reads one CSV, TSV or Parquet file as people save them, into cells that know their line."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd

from fleetveil import limits
from fleetveil.errors import InputError, suggest
from fleetveil.files import decode, read_file

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 200


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame  # Indexed by line, or by row in Parquet. Text is stripped.
    delimiter: str | None
    notes: list[str] = field(default_factory=list)  # What the reader had to assume.


def plain(name: object) -> str:
    """A column's name as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).strip("\ufeff\u200b\"' ").casefold().split())


def read(path: Path, label: str) -> Sheet | None:
    """None for a file with nothing in it. The header is the first line that names `label`."""
    raw = read_file(path, limits.TABLE_BYTES)
    if raw[:4] == b"PAR1":
        sheet = Sheet(path, _parquet(path, raw), None)
    elif raw[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"task.data: {path} is a workbook or an archive. Save the table as CSV.")
    elif text := decode(raw).rstrip("\x1a\0").rstrip():
        sheet = _delimited(path, text, label)
    else:
        return None
    names = [plain(name) for name in sheet.cells.columns]
    if repeated := [name for name in sheet.cells.columns if names.count(plain(name)) > 1]:
        raise InputError(f"task.data: {path} has two columns called {repeated[0]}. Rename one.")
    return sheet


def _parquet(path: Path, raw: bytes) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(raw))
        size = 8 * file.metadata.num_rows * file.metadata.num_columns
        limits.check(size, limits.TABLE_BYTES, f"The unpacked size of {path}", "Use a part of it.")
        cells = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"task.data: {path} is damaged ({error}). Export it again.") from None
    cells = cells.loc[:, ~cells.columns.str.startswith("__index_level_")].set_axis(range(1, len(cells) + 1))
    for name in cells.select_dtypes(exclude=["number", "bool"]):
        cells[name] = cells[name].astype(object).where(cells[name].notna(), "").astype(str).str.strip()
    return cells


def _delimited(path: Path, text: str, label: str) -> Sheet:
    lines = io.StringIO(text, newline=None).readlines()
    start, delimiter, header = _find_header(path, lines, label)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=False)
    rows, names, width, before = {}, [plain(name) for name in header], len(header), start + 1
    short: list[int] = []
    try:
        for row in reader:
            line, before = before + 1, start + 1 + reader.line_num
            cells = [cell.strip().strip("\0") for cell in row]
            if not any(cells) or (cells[0].startswith("#") and len(cells) < width):
                continue
            swallowed = any("\n" in cell and cell.count(delimiter) >= width - 1 for cell in cells)
            if any(cells[width:]) or swallowed:
                raise InputError(
                    f"task.data: {path}, line {line}, has more cells than its header, or a quote that never "
                    f"closes. Put quotes around a cell that holds {delimiter!r}."
                )
            short += [line] * (len(cells) < width and any(header[len(cells) :]))
            # Files that were joined repeat their header.
            if plain(cells[0]) != names[0] or [plain(cell) for cell in cells[:width]] != names:
                rows[line] = cells[:width] + [""] * (width - len(cells))
    except csv.Error as error:
        raise InputError(
            f"task.data: {path}, line {before + 1}, cannot be read ({error}). Mend it."
        ) from None
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=str)
    # A column with no name is a row number, or an empty margin.
    named = table.loc[:, [bool(re.sub(r"^unnamed: \d+$", "", name)) for name in names]]
    notes = [
        f"{len(short):,} rows, from line {at}, are short. Their last cells count as empty."
        for at in short[:1]
    ]
    return Sheet(path, named, delimiter, notes)


def _find_header(path: Path, lines: list[str], label: str) -> tuple[int, str, list[str]]:
    widest: list[str] = []
    for at, line in enumerate(islice(lines, _MOST_TITLE_LINES)):
        line = line.removeprefix("#").replace("\0", "")[: csv.field_size_limit()]
        splits = {
            d: [cell.strip() for cell in next(csv.reader([line], delimiter=d, skipinitialspace=True), [])]
            for d in _DELIMITERS
        }
        for delimiter, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            if len(cells) > 1 and plain(label) in map(plain, cells):
                return at, delimiter, cells
            widest = max(widest, [cell for cell in cells if cell], key=len)
    raise InputError(
        f"task.label: {path} has no column {label}. {suggest(label, [name[:40] for name in widest])}"
    )
