"""Turns the noisy sum of the fleet's reports into a delay for each link.

Each class's delay is shrunk towards the map's, and each link's towards its class's. The more noise the sum
holds, the nearer the result stays to the map, so a sum that is all noise does no harm.
"""

import numpy as np

from fleetveil.tasks.navigation import reports
from fleetveil.tasks.navigation.reports import UNIT_S, Sums

_CROSSING_SPREAD_S = 20  # How much two crossings of one link differ.
_CROSSING_WEIGHT = 0.15  # About what one crossing adds to the visits in a report.
_NOISE_STEPS = np.linspace(-3, 3, 13)  # The noise on a count of visits, in standard deviations.
_LEAST_VARIANCE = 1e-18  # So that a link with no visits and no noise divides nothing by zero.


def estimate_s(model: np.ndarray, link_classes: np.ndarray, vehicles: int, spread_s: float) -> np.ndarray:
    """Return each link's delay beyond the map's time.

    The model is the sum, over the rounds, of the mean report of about so many vehicles. `spread_s` is the
    standard deviation that delays are expected to have, before any report is read.
    """
    sums = reports.parts(model.astype(float) * vehicles)
    noise = float(np.sqrt(np.mean(sums.blanks**2)))
    spread = spread_s / UNIT_S
    by_class = _posterior_mean(sums.classes, np.zeros(len(sums.classes.visits)), spread, noise)
    return UNIT_S * _posterior_mean(sums.links, by_class[link_classes], spread, noise)


def _posterior_mean(sums: Sums, expected: np.ndarray, spread: float, noise: float) -> np.ndarray:
    """Return the mean of each delay, given its noisy sums and a normal prior around the expected delay.

    With v visits, the sum of delays is v times the delay plus normal noise, and the posterior is the normal
    one (Gelman et al., Bayesian Data Analysis, section 2.5). The visits are noisy too. So this averages
    that posterior over the counts that they could have, each weighted by how well it explains both sums.
    """
    steps = _NOISE_STEPS[:, None]
    visits = np.maximum(sums.visits + noise * steps, 0)
    sampling_variance = visits * _CROSSING_WEIGHT * (_CROSSING_SPREAD_S / UNIT_S) ** 2
    variance = (visits * spread) ** 2 + sampling_variance + noise**2 + _LEAST_VARIANCE
    surprise = sums.delays - visits * expected
    means = expected + visits * spread**2 * surprise / variance

    log_weights = -(steps**2 + surprise**2 / variance + np.log(variance)) / 2
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.asarray(np.average(means, axis=0, weights=weights))
