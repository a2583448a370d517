"""The metrics of a supervised task."""

from fleetveil.metric import Metric

SUPERVISED_METRICS: tuple[Metric, ...] = ()
