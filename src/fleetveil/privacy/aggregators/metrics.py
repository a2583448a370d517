"""The metrics of a mechanism whose aggregators add the noise."""

from fleetveil.metric import Metric
from fleetveil.privacy.metrics import MECHANISM_METRICS
from fleetveil.privacy.secure.metrics import BACKHAUL_BYTES

# The overview has it too, so that the run's ε of a trusted aggregator never stands there alone.
EPS_RUN_AGGREGATOR = Metric(
    "eps_run_aggregator",
    "ε per run, against an aggregator",
    better="lower",
    shown_in=("privacy", "overview"),
    over_seeds="bound",
)
EPS_RUN_READER = Metric(
    "eps_run_reader",
    "ε per run, against readers of the model",
    better="lower",
    shown_in=("privacy",),
    over_seeds="bound",
)

AGGREGATOR_METRICS: tuple[Metric, ...] = (
    *MECHANISM_METRICS,
    EPS_RUN_AGGREGATOR,
    EPS_RUN_READER,
    BACKHAUL_BYTES,
)
