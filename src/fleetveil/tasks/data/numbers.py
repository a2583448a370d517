"""Turns a sheet's cells into numbers, or says which cell is none. It never guesses at an ambiguous one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fleetveil.errors import InputError
from fleetveil.tasks.data.sheets import Sheet

MISSING = ("", "na", "n/a", "n.a.", "#n/a", "nan", "<na>", "null", "\\n")
_NO_NUMBER = (*MISSING, "none", "nil", "-", "–", "—", "--", "?", ".")
_WIDE = {0xFF00 + at: 0x20 + at for at in range(1, 0x5F)}  # Full-width digits and signs.
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def _pattern(point: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return rf"[+-]?(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d+)?%?"


_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def _tidy(column: pd.Series) -> pd.Series:
    """The cells that are not empty, in one spelling."""
    text = column.str.translate(_WIDE).str.lower() if not column.str.isascii().all() else column.str.lower()
    text = text[~text.isin(_NO_NUMBER)].replace(_TRUTHS)
    for old, new in [
        ("[−–]", "-"),
        ("[\xa0\u202f\u2009]", " "),
        (r'^="(.*)"$', r"\1"),
        (r"^'| (%)$", r"\1"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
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
    demands = {name: _demanded(fits[name]) for name in numeric}
    in_use = set(demands.values()) - {None}
    for name in names:
        if name in numeric:
            text = tidied[name]
            mark = (
                decimal if decimal != "auto" else demands[name] or _by_the_others(sheet, name, text, in_use)
            )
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


def _demanded(fit: pd.DataFrame) -> str | None:
    """The decimal mark that more of a column's cells need, if any needs one."""
    votes = fit[~fit.all(axis=1)].sum()
    return str(votes.idxmax()) if votes.any() else None


def _by_the_others(sheet: Sheet, name: str, text: pd.Series, in_use: set[str | None]) -> str:
    """For a column in which 1.234 may be either."""
    if len(in_use) == 1:
        if len(grouped := text[text.str.contains("," if "point" in in_use else "[.]")]):
            sheet.notes.append(
                f"in {name}, {grouped.iloc[0]} is read with a thousands mark, like the other columns."
            )
        return str(*in_use)
    if len(
        doubtful := text[text.str.contains("," if sheet.delimiter in (",", None) and not in_use else "[.,]")]
    ):
        raise InputError(
            f"task.data: in {sheet.path}, line {doubtful.index[0]}, the {name} {doubtful.iloc[0]} may have a "
            "decimal mark or a thousands mark. Set task.decimal=point or task.decimal=comma."
        )
    return "point"
