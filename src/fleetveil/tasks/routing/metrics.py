"""The metrics of the routing task."""

from fleetveil.metric import Metric

ROUTING_METRICS: tuple[Metric, ...] = ()
