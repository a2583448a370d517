"""The metrics of membership inference, and the most that a proven ε allows of each."""

import math

from fleetveil.metric import Metric, Place

FALSE_POSITIVE_RATE = 0.01
ATTACKER_LABELS = {
    "loss": "loss under the last model",
    "cosine": "cosine of gradient and update",
    "regression": "regression of updates on gradients",
}


def _auc(name: str, label: str, shown_in: tuple[Place, ...] = ()) -> Metric:
    return Metric(name, label, format="{:.3f}", better="lower", shown_in=shown_in, at_least=0, at_most=1)


def _rate(name: str, label: str) -> Metric:
    return Metric(name, label, format="{:.1%}", better="lower", shown_in=())


AUC = _auc("membership_auc", "membership AUC", shown_in=("overview", "trade_off", "paired"))
CONTROL_AUC = _auc("membership_control_auc", "AUC of the control")
ALLOWED_AUC = _auc("membership_allowed_auc", "AUC that ε allows")
TPR = _rate("membership_tpr", "TPR at 1% FPR")
CONTROL_TPR = _rate("membership_control_tpr", "TPR of the control")
ALLOWED_TPR = _rate("membership_allowed_tpr", "TPR that ε allows")
MEMBERSHIP_METRICS = (AUC, CONTROL_AUC, TPR, CONTROL_TPR)


def allowed_auc(epsilon: float, delta: float) -> float:
    """Return the area under the best ROC curve that (ε, δ) allows (Kairouz et al., 2015, Theorem 2.1)."""
    odds_of_error = math.exp(-epsilon)
    return 1 - (1 - delta) ** 2 * odds_of_error / (1 + odds_of_error)


def allowed_tpr(epsilon: float, delta: float) -> float:
    """Return that curve's true positive rate at 1% false positives."""
    by_false_negatives = 1 - math.exp(-epsilon) * (1 - delta - FALSE_POSITIVE_RATE)
    if epsilon > -math.log(FALSE_POSITIVE_RATE):  # The other bound is then above 1, and may overflow.
        return by_false_negatives
    return min(by_false_negatives, math.exp(epsilon) * FALSE_POSITIVE_RATE + delta)
