"""Turns a sheet's cells into numbers, or says which cell is none. It never guesses at an ambiguous one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fleetveil.errors import InputError
from fleetveil.tasks.data.sheets import Sheet

MISSING = ("", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "\\n")
_NO_NUMBER = (*MISSING, "none", "nil", "-", "–", "—", "--", "?", ".")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def _pattern(point: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return rf"[+-]?(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?%?"


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def _tidy(column: pd.Series) -> pd.Series:
    """The cells that are not empty, in one spelling."""
    text = column.str.lower()
    text = text[~text.isin(_NO_NUMBER)].replace(_TRUTHS)
    for old, new in [
        ("[−–]", "-"),
        ("[\xa0\u202f\u2009]", " "),
        (r'^="(.*)"$', r"\1"),
        (r"^'| (%)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),
    ]:
        text = text.str.replace(old, new, regex=True)
    return text


def convert(sheet: Sheet, names: Sequence[str], decimal: str) -> dict[str, np.ndarray]:
    """Those of the columns that hold numbers, with NaN for an empty cell. A column of text is left out."""
    cells, found = sheet.cells, {}
    tidied = {name: _tidy(cells[name]) for name in names if not pd.api.types.is_numeric_dtype(cells[name])}
    fits = {
        name: pd.DataFrame({m: text.str.fullmatch(p) for m, p in _PATTERNS.items()}, dtype=bool)
        for name, text in tidied.items()
    }
    numeric = [name for name, fit in fits.items() if 2 * fit.any(axis=1).sum() >= len(fit)]
    mark = (
        _mark(sheet, {name: (tidied[name], fits[name]) for name in numeric}) if decimal == "auto" else decimal
    )
    for name in names:
        if name in numeric:
            text = tidied[name]
            if len(wrong := text.index[~fits[name][mark]]):
                raise InputError(
                    f"task.data: {sheet.path}, line {wrong[0]}, has {cells[name][wrong[0]]!r} in the column "
                    f"{name}, whose other cells are numbers with a decimal {mark}. Mend or empty that "
                    "cell, or add the column to task.ignore."
                )
            found[name] = _values(text, mark).reindex(cells.index).to_numpy()
        elif name not in tidied:
            found[name] = cells[name].to_numpy(dtype=float, na_value=np.nan)
    for name, values in found.items():
        if len(wrong := cells.index[np.abs(values) > 1e38]):
            raise InputError(
                f"task.data: {sheet.path}, line {wrong[0]}, has an infinite {name}. Empty that cell."
            )
    return found


def _values(text: pd.Series, mark: str) -> pd.Series:
    bare = text.str.replace("[, '’%]" if mark == "point" else "[. '’%]", "", regex=True).str.replace(",", ".")
    return bare.astype(object).astype(float) / np.where(text.str.endswith("%"), 100, 1)


def _mark(sheet: Sheet, columns: dict[str, tuple[pd.Series, pd.DataFrame]]) -> str:
    """The decimal mark that more cells demand. If none does, 1.234 may be either."""
    votes = {m: sum((fit[m] & ~fit.all(axis=1)).sum() for _, fit in columns.values()) for m in _PATTERNS}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    for name, (text, _) in columns.items():
        doubtful = text[text.str.contains("," if sheet.delimiter in (",", None) else "[.,]")]
        if len(doubtful):
            raise InputError(
                f"task.data: in {sheet.path}, line {doubtful.index[0]}, the {name} {doubtful.iloc[0]} may "
                "have a decimal mark or a thousands mark. Set task.decimal=point or task.decimal=comma."
            )
    return "point"
