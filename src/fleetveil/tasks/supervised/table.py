"""The `table` task: the user's own telemetry."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fleetveil.errors import InputError
from fleetveil.registry import Name, Names
from fleetveil.tasks.data.samples import TEST, TRAIN, VALIDATION, Samples, narrowest_gap, split_by_block
from fleetveil.tasks.supervised.settings import Perceptron
from fleetveil.tasks.task import TASKS

if TYPE_CHECKING:
    from fleetveil.tasks.data.telemetry import Telemetry

_READ_BY_THE_DATA_STAGE = {"label", "client", "time", "ignore", "categories", "decimal"}
_READ_BY_THE_DATA_STAGE |= {"validation_share", "test_share", "block_rows", "gap_rows"}


@TASKS.register
class Table(Perceptron):
    """Your own CSV, TSV or Parquet table, classified by an MLP."""

    name = "table"
    usual_rows = 20_000

    data: str | None = None
    """A file, or a folder of files with the same columns."""
    label: Name = "label"
    """The column to predict."""
    client: Name | None = None
    """The column that names each row's client. Default: a client for each file."""
    time: Name | None = None
    """A column of numbers or ISO times to order the rows by. Default: they are in order."""
    ignore: Names = []  # noqa: RUF012
    """Columns that are no features. Columns of text are left out anyway."""
    categories: Names = []  # noqa: RUF012
    """Columns to use as one indicator for each of their values."""
    decimal: Literal["auto", "point", "comma"] = "auto"
    """The decimal mark. `auto` refuses a file in which it could be either."""
    validation_share: float = Field(default=0.1, gt=0, le=0.4)
    """Of each client's blocks."""
    test_share: float = Field(default=0.2, gt=0, le=0.4)
    """Of each client's blocks."""
    block_rows: int = Field(default=200, ge=1)
    """Consecutive rows that go to the same part. 1 suits rows that have no order."""
    gap_rows: int = Field(default=10, ge=0)
    """Held-out rows that are dropped beside another part. Make it your longest window or lag."""
    partition: Literal["client", "dirichlet", "iid", "pathological", "quantity", "feature"] = "client"
    """The table's own `client`s; or `dirichlet`, `iid`, `pathological`, `quantity` or `feature` over
    all rows."""
    hidden: list[Annotated[int, Field(ge=1)]] = [64, 32]  # noqa: RUF012
    """Widths of the hidden layers, each with LayerNorm, ReLU and dropout."""
    epochs: int = Field(default=1, ge=1)
    """Local epochs a round."""

    def read(self) -> "Telemetry":
        from fleetveil.tasks.data import telemetry

        if self.data is None:
            raise InputError(
                "task=table needs task.data, the path of a CSV, TSV or Parquet file or of a folder."
            )
        columns = self.label, self.client, self.time, tuple(self.ignore), tuple(self.categories)
        return telemetry.read(Path(self.data), telemetry.Layout(*columns, self.decimal))

    def _samples(self) -> Samples:
        table = self.read()
        parts = split_by_block(
            table.owners, self.validation_share, self.test_share, self.block_rows, self.gap_rows
        )
        return Samples(table.features, table.labels, table.owners, parts)

    def shape(self) -> tuple[int, int]:
        return len(self.read().feature_names), len(self.read().classes)

    def usual(self, own_map: bool) -> dict[str, Any]:
        clients = len(self.read().clients) if self.partition == "client" else 10
        return {"federation.clients": clients, "federation.rounds": 20}

    def check(self, clients: int) -> list[str]:
        table, parts = self.read(), self._samples().parts
        if self.partition == "client" and max(clients, 2) > len(table.clients):
            raise InputError(
                f"task.data has {len(table.clients)} of the {max(clients, 2)} clients needed. Name the "
                "column that tells them apart in task.client, or a folder with a file for each; or share "
                "the rows out by task.partition=iid or dirichlet."
            )
        if (parts == TRAIN).sum() < clients or not (parts == TEST).any() or not (parts == VALIDATION).any():
            raise InputError(
                f"task.data has {len(parts)} rows, too few to train {clients} clients and to test. Add "
                "rows: at least one client needs three."
            )
        gap = narrowest_gap(table.owners, parts)
        sizes = f"{len(parts):,} rows, {len(table.feature_names)} features, {len(table.classes)} classes"
        rows = sorted(zip(np.bincount(table.labels).tolist(), table.classes, strict=True))
        rarest = ", ".join(f"{name!r} {count:,}" for count, name in rows[:8])  # A slip in a label shows here.
        return [
            f"{Path(self.data or '').name}: {sizes} and {len(table.clients)} clients.",
            f"Rows of each class, from the rarest: {rarest}.",
            *table.notes,
            *[f"Some blocks are so short that the gap is {gap:.0f} rows, and not task.gap_rows."]
            * (gap < self.gap_rows),
        ]

    def data_key(self) -> dict[str, Any]:
        return {"content": self.read().fingerprint, **self.model_dump(include=_READ_BY_THE_DATA_STAGE)}

    def prepare(self, folder: Path, downloaded: Path | None) -> None:
        table = self.read()
        names = {"features": table.feature_names, "classes": table.classes, "clients": table.clients}
        self._samples().standardised().save(folder, **names, notes=table.notes)
