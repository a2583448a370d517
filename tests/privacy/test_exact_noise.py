import numpy as np
import pytest
from scipy import stats

from fleetveil.privacy.aggregators.exact_noise import discrete_gaussian


@pytest.mark.parametrize("scale", [1, 3])
def test_each_integer_has_its_chance(scale):
    drawn = discrete_gaussian(np.random.default_rng(0), scale, 200_000)
    values = np.arange(-20 * scale, 20 * scale + 1)
    weights = np.exp(-(values**2) / (2 * scale**2))
    # The rare values beyond four scales are counted with the last common one.
    bins = values.clip(-4 * scale, 4 * scale) + 4 * scale
    expected = np.bincount(bins, weights) / weights.sum() * len(drawn)
    observed = np.bincount(drawn.clip(-4 * scale, 4 * scale) + 4 * scale)
    assert stats.chisquare(observed, expected).pvalue > 0.001


def test_the_largest_scale_is_gaussian_down_to_the_last_bits():
    scale = 2**31 - 1
    drawn = discrete_gaussian(np.random.default_rng(0), scale, 100_000)
    assert stats.kstest(drawn / scale, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(drawn % 64)).pvalue > 0.001
