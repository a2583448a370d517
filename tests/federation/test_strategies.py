import numpy as np
import pytest
from scipy.stats import trim_mean

from fleetveil.federation.strategies import STRATEGIES
from fleetveil.privacy.mechanisms.none import NoPrivacy
from tests.federation.summing import summing

UPDATES = np.random.default_rng(0).normal(size=(7, 5))
MEAN = UPDATES.mean(axis=0)


def adaptive(step, yogi):
    """Two rounds with the same mean update (Reddi et al., Algorithm 2, and Flower's bias correction for
    Adam)."""
    first, second, model = 0, 0, 0
    for round_ in (1, 2):
        first = 0.9 * first + 0.1 * MEAN
        second = (
            second - 0.01 * MEAN**2 * np.sign(second - MEAN**2) if yogi else 0.99 * second + 0.01 * MEAN**2
        )
        correction = 1 if yogi else np.sqrt(1 - 0.99 ** (round_ + 1)) / (1 - 0.9 ** (round_ + 1))
        model += step * correction * first / (np.sqrt(second) + 1e-3)
    return model


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fedavg", 2 * MEAN),
        ("fedavgm", 2.9 * MEAN),
        ("fedadam", adaptive(0.01, yogi=False)),
        ("fedyogi", adaptive(0.01, yogi=True)),
        ("fedmedian", 2 * np.median(UPDATES, axis=0)),
        ("fedtrimmedavg", 2 * trim_mean(UPDATES, 0.2)),
    ],
)
def test_each_strategy_takes_its_own_steps(name, expected):
    federation = summing(NoPrivacy(), UPDATES, strategy=STRATEGIES[name]())
    federation.run_round(1)
    federation.run_round(2)
    np.testing.assert_allclose(federation.groups[0].model, expected, rtol=1e-4, atol=1e-6)


def test_the_mean_is_weighted_by_the_sample_counts_of_those_who_arrive():
    federation = summing(NoPrivacy(), UPDATES, lambda phase, vehicle: (phase, vehicle) == ("upload", 0))
    federation.fleet.weights = np.arange(1, 8)
    assert federation.run_round(1)["aggregation_mse"] == 0
    np.testing.assert_allclose(federation.groups[0].model, np.average(UPDATES[1:], 0, range(2, 8)), atol=1e-6)
