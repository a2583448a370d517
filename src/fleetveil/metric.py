"""The declaration of a metric, from which the summary, the report and MLflow take all that they show."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Metric:
    """A number that a task, link, mechanism, attack or stage measures.

    A declaration holds only plain values, because it is stored as JSON beside the results.
    """

    name: str
    label: str
    unit: str = ""
    format: str = "{:.4g}"
    better: Literal["higher", "lower"] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the declaration as values that `json.dumps` accepts."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Return the declaration that `to_json` gave these values for."""
        return cls(**stored)
