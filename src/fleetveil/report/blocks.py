"""What the page is made of: sections, each a list of tables, figures and text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from matplotlib.figure import Figure

from fleetveil.metric import Metric


@dataclass(frozen=True)
class Table:
    """Rows of text. It is also exported under its name, unless it has no rows."""

    kind: ClassVar[str] = "table"

    name: str
    heads: list[str]
    rows: list[list[str]]

    def with_column(self, head: str, texts: Sequence[str]) -> "Table":
        """Return the table with one more column on its right."""
        rows = [[*row, text] for row, text in zip(self.rows, texts, strict=True)]
        return Table(self.name, [*self.heads, head], rows)


@dataclass(frozen=True)
class Chart:
    """A figure with its caption. It is also exported under its name, unless there was nothing to draw."""

    kind: ClassVar[str] = "chart"

    name: str
    figure: Figure | None
    caption: str
    links: str  # The names of the links over which it was measured.
    compares_cells: bool = True


@dataclass(frozen=True)
class Paragraph:
    """Text in HTML, in which the caller has escaped anything that a user wrote."""

    kind: ClassVar[str] = "paragraph"

    html: str
    style: Literal["quiet", "warning"] = "quiet"


@dataclass(frozen=True)
class Bullets:
    """A list of items in HTML, in which the caller has escaped anything that a user wrote."""

    kind: ClassVar[str] = "bullets"

    html: list[str]


@dataclass(frozen=True)
class Statement:
    """A list of items in plain text. It is also exported under its name, as Markdown."""

    kind: ClassVar[str] = "statement"

    name: str
    items: list[str]


Block = Table | Chart | Paragraph | Bullets | Statement


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. The page has its sections in the order of their positions."""

    position: int
    title: str
    blocks: Sequence[Block]
    anchor: str = ""


def notes_on(metrics: Sequence[Metric]) -> list[str]:
    """Return the notes of these metrics, in HTML."""
    return [html.escape(metric.note, quote=False) for metric in metrics if metric.note]
