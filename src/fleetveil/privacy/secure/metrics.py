"""The metrics of a mechanism under secure aggregation."""

from fleetveil.metric import Metric

SECURE_SUM_METRICS: tuple[Metric, ...] = ()
