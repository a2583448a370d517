"""The digits of real updates, and a margin that is set outright."""

import math

import numpy as np
import pytest
from pytest import approx

from fleetveil.errors import InputError
from fleetveil.privacy.mechanisms.lattice import Lattice
from fleetveil.privacy.mechanisms.skellam import Skellam
from fleetveil.privacy.protocol import Public
from fleetveil.privacy.secure import digit_statistics
from fleetveil.registry import validate
from tests.federation.summing import summing


def test_the_statistics_of_points_whose_digits_are_known():
    # In balanced ternary 4 is (1, 1), −2 is (−1, 1) and 3 is (1, 0), from the coarser digit.
    found = digit_statistics.measure([np.array([4.0, 0]), np.array([-2.0, 3])] * 20, radix=3, layers=3)
    fine, coarse = np.array([[1, 0], [1, 0]]), np.array([[1, 0], [-1, 1]])
    assert found == approx(
        {
            "digit_occupancy_1": 0.5,
            "digit_bias_1": 0.5 / fine.std(),
            "digit_parameter_bias_1": math.sqrt(1 / 2) / fine.std(),
            "digit_occupancy_2": 0.75,
            "digit_bias_2": 0.25 / coarse.std(),
            "digit_parameter_bias_2": math.sqrt(0.25 / 2) / coarse.std(),
            "digit_occupancy_3": 0,
            "digit_bias_3": 0,
            "digit_parameter_bias_3": 0,
        }
    )


def test_clients_who_agree_have_a_bias_in_each_parameter_that_the_pooled_one_misses():
    found = digit_statistics.measure([np.array([1.0, -1])] * 5, radix=3, layers=1)
    assert found == {"digit_occupancy_1": 1, "digit_bias_1": 0, "digit_parameter_bias_1": 1}


def test_a_round_of_lattice_has_them_unless_nobody_got_the_model():
    updates = np.tile([27 / 40, 0, 0, 0], (3, 1))
    measured = summing(Lattice(), updates).run_round(1)
    assert [measured[f"digit_occupancy_{layer}"] for layer in (1, 2, 3, 4)] == [0, 0, 0, 0.25]
    unreached = summing(Lattice(), updates, lost=lambda phase, vehicle: phase == "model").run_round(1)
    assert math.isnan(unreached["digit_occupancy_1"])


def test_a_fixed_margin_is_kept_although_the_sum_wraps_around():
    updates = np.tile([1.0, 0, 0, 0], (4, 1))  # Four times 40 steps do not fit in ±40.
    narrow = Skellam(epsilon=1e4, margin=0)
    assert narrow.scheme(Public(0, (0, 1, 2, 3), 4, 3)).aggregation.moduli == (81,)
    assert summing(narrow, updates, counted=True).run_round(1)["carries"] == 1
    assert summing(Skellam(epsilon=1e4), updates, counted=True).run_round(1)["carries"] == 0


@pytest.mark.parametrize("margin", [-1, 2.5, True, 10**9, "widest"])
def test_a_wrong_margin_is_refused_with_the_choices(margin):
    with pytest.raises(InputError, match=r"mechanism\.margin.*exact, or a whole number"):
        validate(Skellam, "mechanism", {"margin": margin})


def test_a_margin_beyond_the_largest_modulus_is_refused():
    with pytest.raises(InputError, match=r"mechanism\.margin=28 gives a modulus above"):
        Skellam(margin=28).check(Public(0, (0, 1, 2), 4, 3))
