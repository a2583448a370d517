"""The report's parts as files for a paper."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from fleetveil.files import replacing, write_text
from fleetveil.report.summary import write_csv
from fleetveil.report.tables import Table

_MATH = {"ε": r"\varepsilon", "δ": r"\delta", "λ": r"\lambda", "σ": r"\sigma", "γ": r"\gamma", "±": r"\pm"}
_MATH |= {
    "≤": r"\le",
    "−": "-",
    "×": r"\times",
    "<": "<",
    ">": ">",
    "|": "|",
    "ε_S": r"\varepsilon_S",
    "ε_C": r"\varepsilon_C",
}
_LATEX = {
    **{symbol: f"${command}$" for symbol, command in _MATH.items()},
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"–": "--", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "},
}
_SPECIAL = re.compile("|".join(map(re.escape, sorted(_LATEX, key=len, reverse=True))))
_OURS = ("figures/*.pdf", "figures/*.svg", "tables/*.csv", "tables/*.tex", "methods.txt", "methods.tex")


def latex(text: str) -> str:
    return _SPECIAL.sub(lambda found: _LATEX[found[0]], text)


def clear(folder: Path) -> None:
    """Other overrides may have left parts that this report lacks."""
    for pattern in _OURS:
        for path in folder.glob(pattern):
            path.unlink()


def figure(folder: Path, name: str, drawing: Figure, svg: bytes) -> bytes:
    drawing.set_layout_engine("none")  # Drawing the SVG settled the layout.
    with replacing(folder / "figures" / f"{name}.pdf") as draft:
        drawing.savefig(draft, format="pdf", metadata={"CreationDate": None})
    write_text(folder / "figures" / f"{name}.svg", svg.decode())
    return svg


def table(folder: Path, name: str, content: Table) -> None:
    if not content.rows:
        return
    # With its mark, so that Excel reads ε and ± as UTF-8.
    write_csv(folder / "tables" / f"{name}.csv", [content.heads, *content.rows], "utf-8-sig")
    head, *body = (" & ".join(map(latex, row)) + r" \\" for row in [content.heads, *content.rows])
    columns = "l" + "r" * (len(content.heads) - 1)
    lines = [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        head,
        r"\midrule",
    ]
    write_text(
        folder / "tables" / f"{name}.tex", "\n".join([*lines, *body, r"\bottomrule", r"\end{tabular}", ""])
    )


def paragraph(folder: Path, text: str) -> None:
    write_text(folder / "methods.txt", text + "\n")
    write_text(folder / "methods.tex", latex(text) + "\n")
