"""Finds a table's files, and reads each in its own format."""

import io
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.files import decode_lines, encoding_of, read_file
from fleetveil.tasks.data import delimited
from fleetveil.tasks.data.sheet import Sheet

_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")
_NO_DATA = re.compile(r"[.~]|_SUCCESS$|(readme|licen[cs]e)(\.|$)", re.IGNORECASE)  # How such names start.
_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # Of .xlsx, which is a zip, and of .xls.
_PACKERS_BY_MAGIC = {
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
    b"7z\xbc\xaf\x27\x1c": "7-Zip",
    b"Rar!\x1a\x07": "RAR",
}
_PARQUET_CELL_BYTES = 8
# UTF-16 and UTF-32 put zero bytes beside each ASCII letter, which a narrower encoding reads as NULs.
_LETTERS_BETWEEN_NULS = re.compile(r"(?:[ -~]\x00{1,3}){6}")
_SAMPLE_BYTES = 4096


def find_tables(path: Path) -> tuple[list[Path], list[str]]:
    """Return the table files at a path, and the names of a folder's other entries."""
    if not path.exists():
        raise InputError(
            f"task.data: {path} does not exist. Name a CSV, TSV or Parquet file, or a folder of them."
        )
    if path.is_file():
        return [path], []
    tables = []
    other_names = []
    for entry in sorted(path.iterdir()):
        if _NO_DATA.match(entry.name):
            continue
        unpacked_name = re.sub(r"\.(gz|bz2)$", "", entry.name.lower())
        if entry.is_file() and unpacked_name.endswith(_SUFFIXES):
            tables.append(entry)
        else:
            other_names.append(entry.name)
    if not tables:
        raise InputError(
            f"task.data: {path} holds no {', '.join(_SUFFIXES)} file. Name the folder that does."
        )
    return tables, other_names


def read_sheet(path: Path, label: str, encoding: str | None = None) -> Sheet | None:
    """Return a file's cells, or None if it is blank. Its first bytes decide the format, and not its name."""
    raw = read_file(path, limits.TABLE_BYTES)
    if raw.startswith(_PARQUET_MAGIC):
        return _read_parquet(path, raw)
    if raw.startswith(_WORKBOOK_MAGICS):
        raise InputError(f"task.data: {path} is a workbook or an archive. Save the table as CSV.")
    for magic, packer in _PACKERS_BY_MAGIC.items():
        if raw.startswith(magic):
            raise InputError(f"task.data: {path} is packed with {packer}. Unpack it, or use gzip or bzip2.")
    read_as = encoding or encoding_of(raw)
    if _LETTERS_BETWEEN_NULS.search(raw[:_SAMPLE_BYTES].decode(read_as, errors="ignore")):
        raise InputError(
            f"task.encoding: {path} looks like UTF-32, or like UTF-16 without a byte-order mark. "
            "Name its encoding: utf-16-le, utf-16-be, utf-32-le or utf-32-be."
        )
    guess = None
    if encoding is None and not read_as.startswith("utf"):
        guess = f"It is not UTF-8, and is read as {read_as}. If its letters look wrong, set task.encoding."
    # A byte that a guessed code page lacks is spelt out, so that two labels never become one.
    lines = decode_lines(raw, read_as, errors="backslashreplace" if guess else "strict")
    del raw  # So that the bytes are freed once the lines have been read.
    try:
        sheet = delimited.read(path, lines, label)
    except UnicodeError:
        raise InputError(
            f"task.encoding: {path} is not in {read_as}. Name the one it was saved in."
        ) from None
    except InputError as error:
        # A header in the wrong letters looks like a missing column.
        raise InputError(f"{error} {guess}" if guess else str(error)) from None
    if sheet is not None:
        sheet.encoding = read_as
        if guess:
            sheet.guessed_code_page = read_as
            sheet.notes.append(guess)
    return sheet


def _read_parquet(path: Path, raw: bytes) -> Sheet:
    """Return a Parquet file's cells, as text wherever they are neither numbers nor truth values."""
    try:
        file = pq.ParquetFile(io.BytesIO(raw))
        unpacked_bytes = _PARQUET_CELL_BYTES * file.metadata.num_rows * file.metadata.num_columns
        limits.check(unpacked_bytes, limits.TABLE_BYTES, f"The unpacked size of {path}", "Use a part of it.")
        cells: pd.DataFrame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"task.data: {path} is damaged ({error}). Export it again.") from None
    is_stored_index = cells.columns.str.startswith("__index_level_")
    cells = cells.loc[:, ~is_stored_index].set_axis(range(1, len(cells) + 1))
    sheet = Sheet(path, cells, delimiter=None)
    for name in cells.select_dtypes(exclude=["number", "bool"]):
        filled = cells[name].astype(object).where(cells[name].notna(), "")
        sheet.cells[name] = filled.astype(str).str.strip()
    return sheet
