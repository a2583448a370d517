"""An ε that stays valid when each further release is chosen after seeing the earlier ones."""

import math


def epsilon(spent_rho: float, largest_rho: float, delta: float) -> float:
    """Return the ε of zCDP releases whose ρ sum to `spent_rho`, however they were chosen and stopped.

    `largest_rho` is the most that could ever be spent, and must not depend on any result.

    Let L be the privacy loss so far. At one Rényi order α, exp((α − 1)(L − αρ)) is a supermartingale
    (Feldman and Zrnic, 2021, proof of Theorem 3.1), so its mean is at most 1 wherever the user stops.
    The conversion of Canonne, Kamath and Steinke (2020, Proposition 12) bounds (1 − exp(ε − L))₊ by δ times
    that quantity. Hence the mean of (1 − exp(ε − L))₊ is at most δ, with ε taken at the ρ that was spent.
    The order must be fixed beforehand: the best one for `spent_rho` would depend on the results.
    """
    order = _best_order(largest_rho, delta)
    conversion = math.log1p(-1 / order) - math.log(delta * order) / (order - 1)
    return max(order * spent_rho + conversion, 0.0)


def _best_order(rho: float, delta: float) -> float:
    """Return the order at which the conversion of this ρ gives the least ε."""
    from scipy.optimize import brentq

    def scaled_slope(log_order: float) -> float:
        """Return (α − 1)² times dε/dα, which has the same sign and root as dε/dα."""
        return rho * math.expm1(log_order) ** 2 + log_order + math.log(delta)

    # The slope rises with the order. It is negative at 1, and positive at this order.
    highest_order = 2 + math.sqrt(-math.log(delta) / rho)
    return math.exp(brentq(scaled_slope, 0, math.log(highest_order)))
