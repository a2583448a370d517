"""Text and tables as LaTeX that pdflatex prints with its standard fonts, whatever the text holds."""

import itertools
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from fleetveil.report.blocks import Entry
from fleetveil.report.numbers import ON_THE_LINE, SUPERSCRIPTS

_GREEK = "αβγδζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_IN_MATH_MODE = {
    "ε": r"\varepsilon",
    "ε_p": r"\varepsilon_p",
    "ε_S": r"\varepsilon_S",
    "ε_C": r"\varepsilon_C",
    "µ": r"\mu",
    "±": r"\pm",
    "≤": r"\le",
    "≥": r"\ge",
    "≈": r"\approx",
    "∞": r"\infty",
    "−": "-",
    "×": r"\times",
    "·": r"\cdot",
    "→": r"\to",
    "°": r"^\circ",
    "<": "<",
    ">": ">",
    "|": "|",
    "$": r"\$",  # In text it would need a font that a small TeX has only as bitmaps.
}
_COMMANDS = {
    **{symbol: f"${command}$" for symbol, command in _IN_MATH_MODE.items()},
    **{symbol: f"\\{symbol}" for symbol in "&%#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "\u00a0": "~",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "‘": "{`}",
    "’": "'",
    "“": "``",
    "”": "''",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    # At the start of a row, these would be read as an argument of the line break before them.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": "{`}",  # After ? or ! it would form a ligature.
}
_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0304": "=",
    "\u0306": "u",
    "\u0307": ".",
    "\u0308": '"',
    "\u030a": "r",
    "\u030b": "H",
    "\u030c": "v",
    "\u0327": "c",
}
_TOKEN = re.compile(f"ε_[pSC]|[{SUPERSCRIPTS}]+|.", re.DOTALL)
_LOWERED = str.maketrans(SUPERSCRIPTS, ON_THE_LINE)
_HEAD_CHARACTERS = 11
_PROSE_CHARACTERS = 24
_DETAIL_CHARACTERS = 18


def escaped(text: str) -> str:
    """Return the text as LaTeX that prints it. Characters that the fonts lack are given by code point."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFC", text))
    parts: list[str] = []
    for is_printable, run in itertools.groupby(tokens, key=lambda token: bool(_command(token))):
        if is_printable:
            parts += map(_command, run)
        else:
            parts.append("{[}" + " ".join(f"U+{ord(character):04X}" for character in run) + "{]}")
    return "".join(parts)


def _command(token: str) -> str:
    """Return the LaTeX for a character or a run of superscripts, or nothing if the fonts lack it."""
    if token in _COMMANDS:
        return _COMMANDS[token]
    if token[0] in SUPERSCRIPTS:
        return f"$^{{{token.translate(_LOWERED)}}}$"
    if token in _GREEK:
        _, case, _, name = unicodedata.name(token).lower().replace("lamda", "lambda").split()
        return f"$\\{name if case == 'small' else name.capitalize()}$"
    if token.isspace():
        return " "
    if token.isascii():
        return token if token.isprintable() else ""
    letter, *marks = list(unicodedata.normalize("NFD", token))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return ""


def tabular(heads: Sequence[Entry], rows: Sequence[Sequence[Entry]]) -> str:
    """Return a `tabular`, which needs only the package booktabs."""
    alignments = ["l" if is_prose(rows, column) else "r" for column in range(len(heads))]
    head_cells = [
        _stacked([escaped(line) for line in head_lines(head)], alignment, "b")
        for head, alignment in zip(heads, alignments, strict=True)
    ]
    lines = [rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule", _row(head_cells), r"\midrule"]
    for row in rows:
        cells = [_cell(entry, alignment) for entry, alignment in zip(row, alignments, strict=True)]
        lines += [_row(cells), r"\addlinespace[2pt]"]
    return "\n".join([*lines[:-1], r"\bottomrule", r"\end{tabular}"])


def is_prose(rows: Sequence[Sequence[Entry]], column: int) -> bool:
    return column == 0 or any(row[column].is_prose for row in rows)


def head_lines(head: Entry) -> list[str]:
    return textwrap.wrap(head.text, _HEAD_CHARACTERS, break_long_words=False)


def entry_lines(entry: Entry) -> tuple[list[str], list[str]]:
    """Return the lines in which an entry's text is set, and those of its detail."""
    if entry.is_prose:
        return _wrapped(entry.text, _PROSE_CHARACTERS), _wrapped(entry.detail, _PROSE_CHARACTERS)
    return [entry.text], _wrapped(entry.detail, _DETAIL_CHARACTERS)


def _wrapped(text: str, characters: int) -> list[str]:
    """Return the text in lines, none of which ends within an equation such as `ε = 1`."""
    return textwrap.wrap(text.replace(" = ", "\u00a0=\u00a0"), characters, break_on_hyphens=False)


def _cell(entry: Entry, alignment: str) -> str:
    text, detail = entry_lines(entry)
    lines = [*map(escaped, text), *(rf"{{\scriptsize {escaped(line)}}}" for line in detail)]
    return _stacked(lines, alignment, "t")


def _stacked(lines: Sequence[str], alignment: str, baseline: str) -> str:
    if len(lines) < 2:
        return "".join(lines)
    body = r" \\ ".join(lines)
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{alignment}@{{}}}}{body}\end{{tabular}}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
