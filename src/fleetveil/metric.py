"""The declaration of a metric, from which the summary, the report and MLflow take all that they show."""

from dataclasses import dataclass
from typing import Literal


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
