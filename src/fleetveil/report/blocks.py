"""What the page is made of: sections, each a list of tables, figures and text."""

import html
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from matplotlib.figure import Figure

from fleetveil.metric import Metric


@dataclass(frozen=True)
class Entry:
    """What stands at one place of a table."""

    text: str
    detail: str = ""  # It stands under the text in small type, as an interval does.
    in_csv: str | None = None  # What scripts read, if it is not the text.
    added: Mapping[str, object] = field(default_factory=dict)  # Further columns of the CSV file, by suffix.
    is_prose: bool = False  # Words are set flush left and may take several lines, and numbers are not.


def as_entry(entry: Entry | str) -> Entry:
    return entry if isinstance(entry, Entry) else Entry(entry)


@dataclass(frozen=True)
class Table:
    """Rows of entries or plain text. It is also exported under its name, unless it has no rows."""

    kind: ClassVar[str] = "table"

    name: str
    heads: Sequence[Entry | str]
    rows: Sequence[Sequence[Entry | str]]
    caption: str = ""
    only_in_csv: Collection[str] = ()  # The heads of the columns that the page and LaTeX leave out.

    @property
    def shown(self) -> list[list[Entry]]:
        """The heads and then the rows, as a reader sees them."""
        columns = [column for column, head in enumerate(self.heads) if head not in self.only_in_csv]
        return [[as_entry(row[column]) for column in columns] for row in [self.heads, *self.rows]]

    def with_column(self, head: Entry | str, entries: Sequence[Entry | str]) -> "Table":
        """Return the table with one more column on its right."""
        rows = [[*row, entry] for row, entry in zip(self.rows, entries, strict=True)]
        return replace(self, heads=[*self.heads, head], rows=rows)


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
    emphasised: int = 0  # So many of the first items stand out on the page.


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
