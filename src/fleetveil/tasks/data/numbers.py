"""Turns a sheet's cells into numbers, or says which cell is none. It never guesses at an ambiguous one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fleetveil.errors import InputError
from fleetveil.tasks.data.sheet import Sheet, joined, release_freed_memory

MISSING = ("", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "\\n")  # In a column of any kind.
PLACEHOLDERS = ("-", "–", "—", "--", "?", ".")  # What loggers write before they have a value.
_MISSING_NUMBER = (*MISSING, *PLACEHOLDERS, "none", "nil")
_FULL_WIDTH_TO_ASCII = {0xFF00 + at: 0x20 + at for at in range(1, 0x5F)}
_TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_REWRITES = [
    ("[−–]", "-"),  # A typeset minus sign.
    ("[\xa0\u202f\u2009]", " "),  # A typeset space between thousands.
    (r'^="(.*)"$', r"\1"),  # A formula that keeps a spreadsheet from changing the number.
    (r"^'", ""),  # An apostrophe that does the same.
    (r" %$", "%"),
    (r"^\((.*)\)$", r"-\1"),  # An accountant's negative number.
    (r"^([\d.,]+)-$", r"-\1"),
]
_THOUSANDS_MARKS = {"point": ",", "comma": "."}  # By the decimal mark. Spaces and apostrophes go with both.
_ROWS_AT_ONCE = 2**16  # Each step on text copies it, so a long column is taken in slices.
_LARGEST_VALUE = 1e38  # Training is in float32.


def _number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_mark} '’]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    return rf"[+-]?(?:{digits})(?:e[+-]?\d+)?%?"


_NUMBER_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


class _Cell(NamedTuple):
    line: int
    as_typed: str
    in_one_spelling: str


class _Slice:
    """A slice is some consecutive cells of a column of text. Each distinct cell is looked at once."""

    def __init__(self, cells: pd.Series) -> None:
        self._cells = cells
        codes, distinct = pd.factorize(cells)
        self._codes = codes.astype(np.int32)
        # These three have an entry for each distinct cell that is not empty. The text is indexed by code.
        self.text = _in_one_spelling(pd.Series(distinct).astype(str))
        self._rows = np.bincount(codes)[self.text.index].astype(np.int32)
        self.fits = {
            mark: self.text.str.fullmatch(pattern).to_numpy(dtype=bool)
            for mark, pattern in _NUMBER_PATTERNS.items()
        }

    def count(self, fits_point: bool, fits_comma: bool) -> int:
        """Return the number of filled cells that are, or are not, numbers under each decimal mark."""
        chosen = (self.fits["point"] == fits_point) & (self.fits["comma"] == fits_comma)
        return int(self._rows[chosen].sum())

    def first(self, chosen: np.ndarray | pd.Series) -> _Cell | None:
        """Return the first cell that a mask over `text` marks. Codes rise in the order of appearance."""
        text = self.text[chosen]
        if text.empty:
            return None
        row = np.argmax(self._codes == text.index[0])
        return _Cell(int(self._cells.index[row]), self._cells.iloc[row], text.iloc[0])

    def numbers(self, mark: str) -> np.ndarray:
        """Return the number of each entry of `text`. They must all fit the decimal mark."""
        bare = self.text.str.replace(f"[{_THOUSANDS_MARKS[mark]} '’%+]", "", regex=True)
        numbers = bare.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(dtype=float)
        return np.asarray(numbers / np.where(self.text.str.endswith("%"), 100, 1))

    def values(self, mark: str) -> np.ndarray:
        """Return each row's number, with NaN for an empty cell."""
        by_code = np.full(self._codes.max() + 1, np.nan)
        by_code[self.text.index] = self.numbers(mark)
        return by_code[self._codes]


class _TextColumn:
    """This is a column of text that may hold numbers."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self._sheet = sheet
        self._name = name
        cells = sheet.cells[name]
        starts = range(0, len(cells), _ROWS_AT_ONCE)
        self._slices = [_Slice(cells.iloc[start : start + _ROWS_AT_ONCE]) for start in starts]
        self._need_point = self._count(fits_point=True, fits_comma=False)
        self._need_comma = self._count(fits_point=False, fits_comma=True)

    def _count(self, fits_point: bool, fits_comma: bool) -> int:
        return sum(part.count(fits_point, fits_comma) for part in self._slices)

    def _first(self, choose: Callable[[_Slice], np.ndarray | pd.Series]) -> _Cell | None:
        """Return the first cell that `choose` marks in its slice, if there is one."""
        for part in self._slices:
            cell = part.first(choose(part))
            if cell:
                return cell
        return None

    def holds_numbers(self) -> bool:
        """Return whether at least half of the filled cells are numbers."""
        numbers = self._need_point + self._need_comma + self._count(fits_point=True, fits_comma=True)
        return numbers >= self._count(fits_point=False, fits_comma=False)

    def needed_mark(self) -> str | None:
        """Return the decimal mark that more of the cells need, or None if no cell needs one."""
        if self._need_comma > self._need_point:
            return "comma"
        return "point" if self._need_point else None

    def mark_by_other_columns(self, their_marks: set[str]) -> str:
        """Return the decimal mark of a column in which 1.234 may be either, or ask the user for it."""
        if len(their_marks) == 1:
            [mark] = their_marks
            grouped = self._first(lambda part: part.text.str.contains(_THOUSANDS_MARKS[mark], regex=False))
            if grouped:
                self._sheet.notes.append(
                    f"in {self._name}, {grouped.in_one_spelling} is read with a thousands mark, like the "
                    "other columns."
                )
            return mark
        point_is_usual = self._sheet.delimiter in (",", None) and not their_marks
        doubtful = self._first(lambda part: part.text.str.contains("," if point_is_usual else "[.,]"))
        if doubtful:
            raise InputError(
                f"task.data: in {self._sheet.path}, line {doubtful.line}, the {self._name} "
                f"{doubtful.in_one_spelling} may have a decimal mark or a thousands mark. Set "
                "task.decimal=point or task.decimal=comma."
            )
        return "point"

    def values(self, mark: str) -> np.ndarray:
        """Return each row's number under that decimal mark, with NaN for an empty cell."""
        wrong = self._first(lambda part: ~part.fits[mark])
        if wrong:
            raise InputError(
                f"task.data: {self._sheet.path}, line {wrong.line}, has {wrong.as_typed!r} in the column "
                f"{self._name}, whose other cells are numbers with a decimal {mark}. Mend or empty that "
                "cell, or add the column to task.ignore."
            )
        if self._first(lambda part: part.text.str.endswith("%")):
            self._note_numbers_without_per_cent(mark)
            self._sheet.in_per_cent.add(self._name)
        return joined([part.values(mark) for part in self._slices])

    def _note_numbers_without_per_cent(self, mark: str) -> None:
        """Note a 40 beside a 41%, since it is read as a hundred times as much. A fraction is clear."""
        bare = self._first(lambda part: ~part.text.str.endswith("%") & (np.abs(part.numbers(mark)) > 1))
        if bare:
            self._sheet.notes.append(
                f"in {self._name}, cells with a per cent sign are divided by 100, but {bare.as_typed!r} in "
                f"line {bare.line} has none. Give the sign to all cells or to none."
            )


def _in_one_spelling(cells: pd.Series) -> pd.Series:
    """Return the cells that are not empty, with each way to write a sign or a truth value made the same."""
    if not cells.str.isascii().all():
        cells = cells.str.translate(_FULL_WIDTH_TO_ASCII)
    text = cells.str.lower()
    text = text[~text.isin(_MISSING_NUMBER)].replace(_TRUTH_VALUES)
    for pattern, replacement in _REWRITES:
        text = text.str.replace(pattern, replacement, regex=True)
    return text


def take_numbers(sheet: Sheet, names: Sequence[str], decimal: str) -> dict[str, np.ndarray]:
    """Return those of the named columns that hold numbers, with NaN for an empty cell.

    The columns leave the sheet as they are read, so that a table is never held as both text and numbers.
    `decimal` is "point", "comma" or "auto".
    """
    found = {}
    needed_marks = set()
    undecided = []
    for name in names:
        if pd.api.types.is_timedelta64_dtype(sheet.cells[name]):
            sheet.cells[name] = sheet.cells[name].dt.total_seconds()
        if pd.api.types.is_numeric_dtype(sheet.cells[name]):
            found[name] = sheet.cells.pop(name).to_numpy(dtype=float, na_value=np.nan)
            continue
        column = _TextColumn(sheet, name)
        mark = column.needed_mark() if decimal == "auto" else decimal
        if not column.holds_numbers():
            del sheet.cells[name]
        elif mark is None:
            undecided.append(name)
        else:
            needed_marks.add(mark)
            found[name] = column.values(mark)
            del sheet.cells[name]
        del column  # Or it would be held while the next one is built.
        release_freed_memory()
    for name in undecided:
        column = _TextColumn(sheet, name)
        found[name] = column.values(column.mark_by_other_columns(needed_marks))
        del column, sheet.cells[name]
        release_freed_memory()
    for name, values in found.items():
        infinite = sheet.cells.index[np.abs(values) > _LARGEST_VALUE]
        if len(infinite):
            raise InputError(
                f"task.data: {sheet.path}, line {infinite[0]}, has an infinite {name}. Empty that cell."
            )
    return found
