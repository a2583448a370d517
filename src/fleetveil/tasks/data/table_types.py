"""What is asked of a user's table, and what comes back. Unlike its readers, this loads no pandas."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    """A layout says what the columns mean. Its fields are the `table` task's keys of the same names."""

    label: str
    client: str | None
    time: str | None
    ignore: tuple[str, ...]
    categories: tuple[str, ...]
    decimal: str
    encoding: str | None


@dataclass(frozen=True)
class Outline:
    """An outline is all that planning needs of a table. It is small, whatever the table's size."""

    feature_names: list[str]
    classes: list[str]
    clients: list[str]
    rows_by_class: list[int]
    rows_by_client: list[int]
    notes: list[str]
    fingerprint: str

    @property
    def owners(self) -> np.ndarray:
        """Return each row's client, as an index into `clients`."""
        return np.repeat(range(len(self.clients)), self.rows_by_client)


@dataclass(frozen=True)
class Telemetry(Outline):
    """The rows come client by client, and each client's are in the order of time."""

    features: np.ndarray  # NaN for an empty cell.
    labels: np.ndarray  # Indices into `classes`.
