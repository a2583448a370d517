"""The metrics of gradient inversion, and the names of its attackers in the report."""

from fleetveil.metric import Metric

ATTACKER_LABELS = {
    "mean": "the mean row",
    "first_layer": "reading the first layer",
    "matching": "gradient matching",
}
ERROR = Metric(
    "inversion_error",
    "inversion error (higher is safer)",
    format="{:.3f}",
    better="higher",
    shown_in=("overview", "trade_off", "paired"),
    at_least=0,
    at_most=1,
)
CONTROL_ERROR = Metric(
    "inversion_control_error", "error of the control", format="{:.3f}", shown_in=(), at_least=0, at_most=1
)
INVERSION_METRICS = (ERROR, CONTROL_ERROR)
