"""The metrics of a mechanism whose aggregators add the noise."""

from fleetveil.metric import Metric
from fleetveil.privacy.metrics import MECHANISM_METRICS
from fleetveil.privacy.secure.metrics import BACKHAUL_BYTES

NOISE_DEVIATION = Metric(
    "noise_deviation",
    "noise on a sum",
    better="lower",
    shown_in=(),
    over_seeds="fixed",
    source="privacy.design.noise_deviation",
)

CLIPPING_NORM = Metric("clipping_norm", "mean clipping norm", at_least=0)

AGGREGATOR_METRICS: tuple[Metric, ...] = (*MECHANISM_METRICS, NOISE_DEVIATION, BACKHAUL_BYTES)
