"""The metrics of a mechanism under secure aggregation."""

from fleetveil.metric import Metric
from fleetveil.privacy.metrics import MECHANISM_METRICS

PAYLOAD_BITS = Metric(
    "payload_bits",
    "bits per parameter",
    format="{:.2f}",
    better="lower",
    shown_in=(),
    over_seeds="fixed",
    source="privacy.design.payload_bits",
    column=48,
)
CARRIES = Metric(
    "carries",
    "carries",
    format="{:,.0f}",
    better="lower",
    shown_in=(),
    over_rounds="sum",
    column=50,
    at_least=0,
)
CLIPPED_COORDINATES = Metric(
    "clipped_coordinates",
    "coordinates clipped",
    format="{:.2%}",
    better="lower",
    shown_in=(),
    in_summary=False,
)
BACKHAUL_BYTES = Metric(
    "backhaul_bytes", "by wire", "KB", "{:,.0f}", better="lower", shown_in=(), divisor=1000, in_summary=False
)

SECURE_SUM_METRICS: tuple[Metric, ...] = (
    *MECHANISM_METRICS,
    PAYLOAD_BITS,
    CARRIES,
    CLIPPED_COORDINATES,
    BACKHAUL_BYTES,
)
