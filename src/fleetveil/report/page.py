"""`report.html`: one file that needs no other, and no network."""

from pathlib import Path

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined

import fleetveil
from fleetveil.files import write_text
from fleetveil.report import drawing, export, fairness, methods, paper
from fleetveil.report.blocks import Chart, Section, Statement, Table
from fleetveil.report.general import SECTIONS
from fleetveil.report.results import SweepResult


def write(sweep: SweepResult, folder: Path) -> None:
    """Write the page, and beside it its tables, figures, methods and manuscript. Nothing is deleted."""
    sections: list[Section] = []
    images: dict[str, str] = {}
    paragraph = ""
    if sweep.series:
        with mpl.rc_context(drawing.STYLE):
            sections = sorted(SECTIONS.fill(sweep), key=lambda section: section.position)
            images = _export(sweep, sections, folder)
        paragraph = methods.paragraph(sweep)
        export.write_methods(folder, paragraph)
    paper.write(sweep, sections, paragraph, folder)

    templates = Environment(
        loader=PackageLoader("fleetveil.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        sweep=sweep, sections=sections, images=images, methods=paragraph, version=fleetveil.__version__
    )
    write_text(folder / "report.html", page)


def _export(sweep: SweepResult, sections: list[Section], folder: Path) -> dict[str, str]:
    """Write the sections' tables, statements and figures. Return each figure as a data URI, by its name."""
    images = {}
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Table) and block.rows:
                export.write_table(folder, block)
            elif isinstance(block, Statement):
                export.write_statement(folder, f"{section.title} of {sweep.name}", block)
            elif isinstance(block, Chart) and block.figure:
                if sweep.mismatches and block.compares_cells:
                    drawing.warn_above(block.figure, fairness.statement(sweep.mismatches))
                svg = export.write_figure(folder, block.name, block.figure)
                images[block.name] = drawing.data_uri(svg)
    return images
