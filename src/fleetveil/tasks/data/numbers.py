"""Turns a sheet's cells into numbers, or says which cell is none. It never guesses at an ambiguous one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fleetveil.errors import InputError
from fleetveil.tasks.data.sheet import Sheet

MISSING = ("", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "\\n")  # In a column of any kind.
_MISSING_NUMBER = (*MISSING, "none", "nil", "-", "–", "—", "--", "?", ".")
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
_LARGEST_VALUE = 1e38  # Training is in float32.


def _number_pattern(decimal_mark: str, thousands_mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_mark} '’]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+"
    return rf"[+-]?(?:{digits})(?:e[+-]?\d+)?%?"


_NUMBER_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


class _TextColumn:
    """A column of text that may hold numbers. Each distinct cell is looked at once."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self._sheet = sheet
        self._name = name
        self._codes, distinct = pd.factorize(sheet.cells[name])
        # This and `_fits` are indexed by code, and have no entry for a cell that counts as empty.
        self._text = _in_one_spelling(pd.Series(distinct).astype(str))
        self._code_count = len(distinct)
        self._rows = np.bincount(self._codes, minlength=len(distinct))[self._text.index]
        self._fits = {
            mark: self._text.str.fullmatch(pattern).to_numpy(dtype=bool)
            for mark, pattern in _NUMBER_PATTERNS.items()
        }

    def holds_numbers(self) -> bool:
        """Return whether at least half of the filled cells are numbers."""
        is_number = self._fits["point"] | self._fits["comma"]
        return bool(2 * self._rows[is_number].sum() >= self._rows.sum())

    def needed_mark(self) -> str | None:
        """Return the decimal mark that more of the cells need, or None if no cell needs one."""
        need_point = self._rows[self._fits["point"] & ~self._fits["comma"]].sum()
        need_comma = self._rows[self._fits["comma"] & ~self._fits["point"]].sum()
        if need_comma > need_point:
            return "comma"
        return "point" if need_point else None

    def mark_by_other_columns(self, their_marks: set[str]) -> str:
        """Return the decimal mark of a column in which 1.234 may be either, or ask the user for it."""
        if len(their_marks) == 1:
            [mark] = their_marks
            grouped = self._text[self._text.str.contains(_THOUSANDS_MARKS[mark], regex=False)]
            if len(grouped):
                self._sheet.notes.append(
                    f"in {self._name}, {grouped.iloc[0]} is read with a thousands mark, like the other "
                    "columns."
                )
            return mark
        point_is_usual = self._sheet.delimiter in (",", None) and not their_marks
        doubtful = self._text[self._text.str.contains("," if point_is_usual else "[.,]")]
        if len(doubtful):
            raise InputError(
                f"task.data: in {self._sheet.path}, line {self._first_line(doubtful)}, the {self._name} "
                f"{doubtful.iloc[0]} may have a decimal mark or a thousands mark. Set task.decimal=point or "
                "task.decimal=comma."
            )
        return "point"

    def values(self, mark: str) -> np.ndarray:
        """Return each row's number under that decimal mark, with NaN for an empty cell."""
        wrong = self._text[~self._fits[mark]]
        if len(wrong):
            line = self._first_line(wrong)
            raise InputError(
                f"task.data: {self._sheet.path}, line {line}, has {self._sheet.cells[self._name][line]!r} in "
                f"the column {self._name}, whose other cells are numbers with a decimal {mark}. Mend or "
                "empty that cell, or add the column to task.ignore."
            )
        bare = self._text.str.replace(f"[{_THOUSANDS_MARKS[mark]} '’%+]", "", regex=True)
        numbers = bare.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(dtype=float)
        by_code = np.full(self._code_count, np.nan)
        by_code[self._text.index] = numbers / np.where(self._text.str.endswith("%"), 100, 1)
        return by_code[self._codes]

    def _first_line(self, some_text: pd.Series) -> int:
        """Return the first line that has one of these cells. Codes rise in the order of first appearance."""
        row = np.argmax(self._codes == some_text.index[0])
        return int(self._sheet.cells.index[row])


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
        if pd.api.types.is_numeric_dtype(sheet.cells[name]):
            found[name] = sheet.cells.pop(name).to_numpy(dtype=float, na_value=np.nan)
            continue
        column = _TextColumn(sheet, name)
        if column.holds_numbers():
            mark = column.needed_mark() if decimal == "auto" else decimal
            if mark is None:
                undecided.append(name)
                continue
            needed_marks.add(mark)
            found[name] = column.values(mark)
        del sheet.cells[name]
    for name in undecided:
        column = _TextColumn(sheet, name)
        found[name] = column.values(column.mark_by_other_columns(needed_marks))
        del sheet.cells[name]
    for name, values in found.items():
        infinite = sheet.cells.index[np.abs(values) > _LARGEST_VALUE]
        if len(infinite):
            raise InputError(
                f"task.data: {sheet.path}, line {infinite[0]}, has an infinite {name}. Empty that cell."
            )
    return found
