"""`paper.tex`: the report as a manuscript of two columns, which pdflatex compiles from the sweep's folder."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from fleetveil.files import write_text
from fleetveil.report import latex
from fleetveil.report.blocks import Block, Bullets, Chart, Entry, Paragraph, Section, Statement, Table
from fleetveil.report.drawing import COLUMN_IN, TWO_COLUMNS_IN
from fleetveil.report.results import SweepResult

_PREAMBLE = rf"""% Each run of the sweep rewrites this file, so edit a copy. Run pdflatex twice.
\documentclass[twocolumn]{{article}}
\usepackage[textwidth={TWO_COLUMNS_IN}in, textheight=9.2in, centering]{{geometry}}
\usepackage{{booktabs, graphicx}}
\setlength{{\columnsep}}{{{TWO_COLUMNS_IN - 2 * COLUMN_IN:.2f}in}}
"""
_LAYOUT = r"""\setlength{\tabcolsep}{4pt}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setcounter{dbltopnumber}{4}
\renewcommand{\topfraction}{0.9}
\renewcommand{\dbltopfraction}{0.9}
\renewcommand{\dblfloatpagefraction}{0.8}
\renewcommand{\textfraction}{0.1}
\renewcommand{\labelitemi}{$\bullet$}
\sloppy
\raggedbottom

% Shrinks a table or figure that would not fit its place.
\newsavebox{\fitbox}
\newcommand{\fitted}[1]{%
  \sbox{\fitbox}{#1}%
  \ifdim\wd\fitbox>\linewidth \sbox{\fitbox}{\resizebox{\linewidth}{!}{\usebox{\fitbox}}}\fi
  \ifdim\dimexpr\ht\fitbox+\dp\fitbox\relax>0.88\textheight
    \sbox{\fitbox}{\resizebox*{!}{0.88\textheight}{\usebox{\fitbox}}}%
  \fi
  \usebox{\fitbox}}
"""
# A larger table is set in parts, since shrinking it would make it too small to read.
_MOST_LINES = 52
_MOST_CHARACTERS = 190
_CHARACTERS_OF_A_PART = 150
_GAP_CHARACTERS = 2
_SOURCE_LINE_CHARACTERS = 110

Rows = Sequence[Sequence[Entry]]


def write(sweep: SweepResult, sections: Sequence[Section], methods: str, folder: Path) -> None:
    """Write the manuscript. It reads the tables, figures and methods from their files beside it."""
    body = [part for section in sections for part in _section(section)]
    if methods:
        body += [r"\section{Methods}", r"\input{methods.tex}"]
    else:
        body.append("No cell has finished.")
    floats = sum(part.startswith((r"\begin{table", r"\begin{figure")) for part in body)
    parts = [
        _PREAMBLE + _LAYOUT,
        rf"\extrafloats{{{floats}}}",
        rf"\title{{{latex.escaped(sweep.name)}}}" + "\n" + r"\author{}" + "\n" + r"\date{}",
        r"\begin{document}" + "\n" + r"\maketitle",
        _paragraph(sweep.description),
        *body,
        r"\end{document}",
    ]
    write_text(folder / "paper.tex", "\n\n".join(filter(None, parts)) + "\n")


def _section(section: Section) -> Iterator[str]:
    yield rf"\section{{{latex.escaped(section.title)}}}"
    for block in section.blocks:
        yield from _block(block, section.title)
    references = []
    for block in section.blocks:
        if isinstance(block, Table) and block.rows:
            references.append(rf"Table~\ref{{tab:{block.name}}}")
        elif isinstance(block, Chart) and block.figure:
            references.append(rf"Figure~\ref{{fig:{block.name}}}")
    if references:
        yield f"See {', '.join(references)}."


def _block(block: Block, section_title: str) -> Iterator[str]:
    if isinstance(block, Table) and block.rows:
        yield from _table(block, section_title)
    elif isinstance(block, Chart) and block.figure:
        environment = "figure" if block.figure.get_figwidth() <= COLUMN_IN else "figure*"
        graphic = rf"\fitted{{\includegraphics{{figures/{block.name}.pdf}}}}"
        caption = _caption(f"{block.caption} Link: {block.links}.", f"fig:{block.name}")
        yield _float(environment, graphic, caption)
    elif isinstance(block, Paragraph):
        yield _paragraph(Markup(block.html).striptags())
    elif isinstance(block, Bullets):
        yield _list([Markup(item).striptags() for item in block.html])
    elif isinstance(block, Statement):
        yield _list(block.items)


def _paragraph(text: str) -> str:
    escaped = latex.escaped(text)
    return textwrap.fill(escaped, _SOURCE_LINE_CHARACTERS, break_long_words=False, break_on_hyphens=False)


def _list(items: Sequence[str]) -> str:
    if not items:
        return ""
    return "\n".join(
        [r"\begin{itemize}", *(rf"\item {_paragraph(item)}" for item in items), r"\end{itemize}"]
    )


def _caption(text: str, label: str) -> str:
    return rf"\caption[]{{{_paragraph(text)}}}\label{{{label}}}"


def _float(environment: str, *lines: str) -> str:
    return "\n".join([rf"\begin{{{environment}}}[!tp]", r"\centering", *lines, rf"\end{{{environment}}}"])


def _table(table: Table, section_title: str) -> Iterator[str]:
    """Yield the table as a float, or as several if it is too long or too wide for a page."""
    heads, *rows = table.shown
    tabulars = []
    for columns in _column_groups(heads, rows):
        narrowed = [[row[column] for column in columns] for row in rows]
        for some_rows in _row_groups(narrowed):
            tabulars.append(latex.tabular([heads[column] for column in columns], some_rows))
    if len(tabulars) == 1:
        tabulars = [rf"\input{{tables/{table.name}.tex}}"]
    for part, tabular in enumerate(tabulars, start=1):
        caption = table.caption or f"{section_title}."
        if len(tabulars) > 1:
            caption += f" Part {part} of {len(tabulars)}."
        label = f"tab:{table.name}" if part == 1 else f"tab:{table.name}:{part}"
        yield _float("table*", _caption(caption, label), r"\smallskip\footnotesize", rf"\fitted{{{tabular}}}")


def _column_groups(heads: Sequence[Entry], rows: Rows) -> list[list[int]]:
    """Return groups of columns that fit the page. Each starts with the columns that name the rows."""
    widths = []
    for column, head in enumerate(heads):
        lines = latex.head_lines(head)
        for row in rows:
            text, detail = latex.entry_lines(row[column])
            lines += [*text, *detail]
        widths.append(max(map(len, lines), default=0) + _GAP_CHARACTERS)
    if sum(widths) <= _MOST_CHARACTERS:
        return [list(range(len(heads)))]
    names = [0, 1] if len(heads) > 1 and latex.is_prose(rows, 1) else [0]
    groups = [list(names)]
    for column in range(len(names), len(heads)):
        is_full = sum(widths[taken] for taken in [*groups[-1], column]) > _CHARACTERS_OF_A_PART
        if is_full and groups[-1] != names:
            groups.append(list(names))
        groups[-1].append(column)
    return groups


def _row_groups(rows: Rows) -> list[Rows]:
    groups: list[list[Sequence[Entry]]] = [[]]
    lines = 0
    for row in rows:
        height = max(len(text) + len(detail) for text, detail in map(latex.entry_lines, row))
        if groups[-1] and lines + height > _MOST_LINES:
            groups.append([])
            lines = 0
        groups[-1].append(row)
        lines += height
    return list(groups)
