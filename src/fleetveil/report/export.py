"""The report's parts as files for a manuscript."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from fleetveil.files import replacing, write_text
from fleetveil.report import drawing
from fleetveil.report.blocks import Statement, Table
from fleetveil.report.exported_wording import as_exported
from fleetveil.report.summary import write_csv

_IN_MATH_MODE = {
    "ε": r"\varepsilon",
    "ε_S": r"\varepsilon_S",
    "ε_C": r"\varepsilon_C",
    "δ": r"\delta",
    "λ": r"\lambda",
    "σ": r"\sigma",
    "γ": r"\gamma",
    "±": r"\pm",
    "≤": r"\le",
    "−": "-",
    "×": r"\times",
    "<": "<",
    ">": ">",
    "|": "|",
}
_LATEX = {
    **{symbol: f"${command}$" for symbol, command in _IN_MATH_MODE.items()},
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "–": "--",
    # At the start of a row, these would be read as an argument of the line break before them.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}
_LONGEST_FIRST = sorted(_LATEX, key=len, reverse=True)
_SPECIAL = re.compile("|".join(map(re.escape, _LONGEST_FIRST)))
# An underscore within a word means nothing, so names such as ldp_fl stay as they are.
_SPECIAL_IN_MARKDOWN = re.compile(r"[\\`*\[\]<>&$~|]|(?<![^\W_])_|_(?![^\W_])")
_EXPORTED = ("figures/*.pdf", "figures/*.svg", "tables/*.csv", "tables/*.tex", "methods.txt", "methods.tex")


def latex(text: str) -> str:
    """Return the text as LaTeX that prints it."""
    return _SPECIAL.sub(lambda match: _LATEX[match[0]], text)


def clear(folder: Path) -> None:
    """Delete an earlier report's parts, since a sweep with other overrides may not write them again."""
    for pattern in _EXPORTED:
        for path in folder.glob(pattern):
            path.unlink()


def write_figure(folder: Path, name: str, figure: Figure) -> bytes:
    """Write the figure as SVG and as PDF, and return the SVG."""
    svg = drawing.svg(figure)
    write_text(folder / "figures" / f"{name}.svg", svg.decode())
    figure.set_layout_engine("none")  # Drawing the SVG settled the layout.
    with replacing(folder / "figures" / f"{name}.pdf") as draft:
        figure.savefig(draft, format="pdf", metadata={"CreationDate": None})
    return svg


def write_table(folder: Path, table: Table) -> None:
    """Write the table as CSV and as LaTeX."""
    table = as_exported(table)
    # The byte-order mark makes Excel read ε and ± as UTF-8.
    write_csv(folder / "tables" / f"{table.name}.csv", [table.heads, *table.rows], "utf-8-sig")
    alignment = "l" + "r" * (len(table.heads) - 1)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _latex_row(table.heads),
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    write_text(folder / "tables" / f"{table.name}.tex", "\n".join(lines) + "\n")


def write_statement(folder: Path, title: str, statement: Statement) -> None:
    """Write the statement as a Markdown list, in which a user's text stays text."""
    items = [f"- {_markdown(item)}" for item in statement.items]
    write_text(folder / f"{statement.name}.md", "\n".join([f"# {_markdown(title)}", "", *items, ""]))


def _markdown(text: str) -> str:
    return _SPECIAL_IN_MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def write_methods(folder: Path, paragraph: str) -> None:
    write_text(folder / "methods.txt", paragraph + "\n")
    write_text(folder / "methods.tex", latex(paragraph) + "\n")


def _latex_row(texts: list[str]) -> str:
    return " & ".join(map(latex, texts)) + r" \\"
