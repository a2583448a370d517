"""The metrics of every mechanism."""

from fleetveil.metric import Metric

MECHANISM_METRICS: tuple[Metric, ...] = ()
