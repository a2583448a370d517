"""Writes Markdown tables, and puts generated text into the marked regions of a page."""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from doc_tables import pages

ROOT = Path(__file__).parents[1]

_REGION = re.compile(r"<!-- generated: (?P<name>[\w.-]+) -->(?:(?!<!--).)*<!-- end -->", re.DOTALL)
_OPENING = "<!-- generated:"
# Markdown takes a line that starts with a comment as raw HTML, even after a list's or a quotation's mark.
_START_OF_LINE = re.compile(r"[\s>]*([-*+]|\d+\.)?\s*")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    lines = []
    for row in [header, ["---"] * len(header), *rows]:
        if len(row) != len(header):
            raise ValueError(f"The row {row} does not have the {len(header)} entries of {header}.")
        entries = [entry.replace("|", r"\|") for entry in row]
        lines.append("| " + " | ".join(entries) + " |")
    return "\n".join(lines)


def fill(text: str, regions: Mapping[str, str]) -> str:
    """Return the text with each marked region replaced by the entry of its name."""
    marked = [region["name"] for region in _REGION.finditer(text)]
    if len(marked) != text.count(_OPENING):
        raise ValueError("A region is not of the form <!-- generated: NAME -->...<!-- end -->.")
    if unknown := set(marked) - set(regions):
        raise ValueError(f"The page marks {sorted(unknown)}, which its module does not return.")
    if unused := set(regions) - set(marked):
        raise ValueError(f"The module returns {sorted(unused)}, which its page does not mark.")

    def replacement(region: re.Match[str]) -> str:
        name = region["name"]
        content = regions[name]
        text_before = text[: region.start()].rpartition("\n")[2]
        if "\n" in content:
            content = f"\n\n{content}\n\n"
        elif _START_OF_LINE.fullmatch(text_before):
            raise ValueError(f"The figure {name} starts a line, which breaks Markdown. Put a word before it.")
        return f"<!-- generated: {name} -->{content}<!-- end -->"

    return _REGION.sub(replacement, text)


def page_modules() -> list[ModuleType]:
    """Return the modules in `doc_tables/pages/`."""
    names = [found.name for found in pkgutil.iter_modules(pages.__path__)]
    return [importlib.import_module(f"{pages.__name__}.{name}") for name in names]


def filled_page(module: ModuleType) -> str:
    """Return the text that a module's page should have."""
    try:
        return fill((ROOT / module.PAGE).read_text(encoding="utf-8"), module.regions())
    except ValueError as error:
        raise ValueError(f"{module.PAGE}: {error}") from error
