"""How the digits of real updates differ from the zero-mean digits of PSA Assumption 2 (its section IX-D)."""

import math
from collections.abc import Sequence

import numpy as np

from fleetveil.privacy.secure.digits import Stage

OCCUPANCY = "digit_occupancy"  # The share of digits that are not zero.
BIAS = "digit_bias"  # |mean| / standard deviation, over all clients and parameters.
# The root mean square of each parameter's own mean over the clients, in that same standard deviation.
# A sum is taken for each parameter, so this is the bias that makes it grow with the number of clients.
PARAMETER_BIAS = "digit_parameter_bias"
STATISTICS = (OCCUPANCY, BIAS, PARAMETER_BIAS)

_CLIENTS_AT_A_TIME = 32  # All of a large fleet's digits at once could take gigabytes.


def column(statistic: str, layer: int) -> str:
    """Return the name of a statistic's column in `rounds.parquet`. Layer 1 is the finest."""
    return f"{statistic}_{layer}"


def measure(points: Sequence[np.ndarray], radix: int, layers: int) -> dict[str, float]:
    """Return each statistic of each layer by its column, from the clients' lattice points of one round."""
    measured: dict[str, float] = {}
    for finer in range(layers):
        statistics = _of_layer(points, Stage(radix, finer, width=1))
        measured |= {column(name, finer + 1): value for name, value in statistics.items()}
    return measured


def _of_layer(points: Sequence[np.ndarray], layer: Stage) -> dict[str, float]:
    if not points:
        return dict.fromkeys(STATISTICS, math.nan)
    sums = np.zeros(len(points[0]))
    sum_of_squares = 0.0
    occupied = 0
    for first in range(0, len(points), _CLIENTS_AT_A_TIME):
        digits = layer.symbols(np.array(points[first : first + _CLIENTS_AT_A_TIME]))
        sums += digits.sum(axis=0)
        sum_of_squares += float(np.square(digits, dtype=float).sum())
        occupied += int(np.count_nonzero(digits))
    if not occupied:
        return dict.fromkeys(STATISTICS, 0.0)

    count = len(points) * len(sums)
    means = sums / len(points)
    mean = float(means.mean())
    deviation = math.sqrt(max(sum_of_squares / count - mean**2, 0))
    if not deviation:  # Every digit is the same one, and it is not zero.
        return {OCCUPANCY: 1.0, BIAS: math.inf, PARAMETER_BIAS: math.inf}
    return {
        OCCUPANCY: occupied / count,
        BIAS: abs(mean) / deviation,
        PARAMETER_BIAS: math.sqrt(np.mean(means**2)) / deviation,
    }
