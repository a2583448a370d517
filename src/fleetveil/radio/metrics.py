"""The metrics of every link."""

from fleetveil.metric import Metric

LINK_METRICS: tuple[Metric, ...] = ()
