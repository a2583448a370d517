import math

import numpy as np
import pytest
from scipy.stats import norm

from fleetveil.privacy.mechanisms.cpq import Cpq, CpqLambda
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.mechanisms.none import NoPrivacy
from fleetveil.privacy.pairing import GRID, fleet_thresholds, own_thresholds
from tests.privacy import reference
from tests.privacy.fleet import decoded, mean_error, parties
from tests.privacy.reference import RADIUS

ONE_BIT = [LdpFl(), Cpq(), CpqLambda()]


@pytest.mark.parametrize("row", reference.SCALAR)
def test_levels_and_the_worst_error_of_a_pair(row):
    epsilon, alpha, kappa = row[:3]
    mechanism = Cpq(epsilon=epsilon)
    assert mechanism.level == pytest.approx(RADIUS * alpha, rel=1e-7)
    # Corollary 1 is attained where the pair's sum is min(rα, 2r).
    worst = min(RADIUS * alpha / 2, RADIUS)
    assert mean_error(mechanism, [worst, worst], 200_000) == pytest.approx(RADIUS**2 * kappa / 2, rel=0.02)


@pytest.mark.parametrize("mechanism", ONE_BIT)
def test_each_client_is_unbiased_for_its_clipped_input_in_an_odd_group(mechanism):
    inputs, trials = [-0.5, -0.013, 0.0, 0.007, 0.02], 200_000
    means = decoded(mechanism, inputs, trials).mean(axis=1, dtype=float)
    assert means == pytest.approx(
        np.clip(inputs, -RADIUS, RADIUS), abs=4 * mechanism.level / math.sqrt(trials)
    )


@pytest.mark.parametrize(("w1", "w2", "epsilon", "mixing", *"abc"), reference.PAIR_AVERAGE_MSE)
def test_the_error_of_a_pair(w1, w2, epsilon, mixing, a, b, c):
    mechanisms = [LdpFl(epsilon=epsilon), Cpq(epsilon=epsilon), CpqLambda(epsilon=epsilon, mixing=mixing)]
    errors = [mean_error(mechanism, [w1, w2], 400_000) for mechanism in mechanisms]
    assert errors == pytest.approx([a, b, c], rel=0.015)


def independent_error(inputs):
    """CPQ eq. 4."""
    return np.sum(LdpFl().level ** 2 - np.square(inputs)) / len(inputs) ** 2


@pytest.mark.parametrize(("mean", "sd", "arrive", "ratio", "_"), reference.COUPLING_MSE_RATIO)
def test_the_error_of_a_fleet_with_missing_partners(mean, sd, arrive, ratio, _):
    inputs = RADIUS * np.clip(mean + sd * norm.ppf((np.arange(50) + 0.5) / 50), -1, 1)
    rng = np.random.default_rng(1)
    subsets = [rng.choice(50, arrive, replace=False) for _ in range(20)]
    rows = decoded(Cpq(), inputs, 30_000).astype(float)
    errors = [
        np.mean((rows[s].mean(axis=0) - inputs[s].mean()) ** 2) / independent_error(inputs[s])
        for s in subsets
    ]
    assert np.mean(errors) == pytest.approx(ratio, rel=0.03)


def test_half_the_gain_is_lost_when_26_of_50_arrive():
    expected, arrive = reference.ARRIVE_26_OF_50, range(26)
    for mechanism, name in [(Cpq(), "centred_ratio_lam1"), (CpqLambda(), "centred_ratio_lam075")]:
        error = mean_error(mechanism, [0.0] * 50, 60_000, arrive)
        assert error / independent_error(np.zeros(26)) == pytest.approx(expected[name], rel=0.02)
    thresholds = np.sort(fleet_thresholds(b"k" * 32, b"", tuple(range(50)), 1, 20_000)[:26], axis=0)
    pairs = (thresholds[:, None] + thresholds[None] == 1 - GRID).sum(axis=(0, 1)).mean() / 2
    assert pairs == pytest.approx(expected["complete_pairs"], rel=0.01)
    assert 2 * pairs / 26 == pytest.approx(expected["share_of_uploads_paired"], rel=0.01)


@pytest.mark.parametrize(("epsilon", "floor", "_"), reference.DELTA_FLOOR)
def test_plain_cpq_has_counts_that_only_one_input_can_give(epsilon, floor, _):
    def share_with_26_ones(mine):
        return np.mean((decoded(Cpq(epsilon=epsilon), [mine] + [0.0] * 49, 40_000) > 0).sum(axis=0) == 26)

    assert share_with_26_ones(RADIUS) == pytest.approx(floor, rel=0.04)
    assert share_with_26_ones(-RADIUS) == 0


@pytest.mark.parametrize("members", [(4, 9), (3, 0, 7), tuple(range(50)), tuple(range(11))])
def test_the_fleets_pairing_is_each_vehicles_own(members):
    everyone = fleet_thresholds(b"k" * 32, b"epoch", members, 3, 500)
    for row, me in zip(everyone, members, strict=True):
        np.testing.assert_array_equal(row, own_thresholds(b"k" * 32, b"epoch", members, 3, 500, me))
    assert (np.isnan(everyone).sum(axis=0) == len(members) % 2).all()
    assert not np.array_equal(
        everyone, fleet_thresholds(b"k" * 32, b"epoch", members, 4, 500), equal_nan=True
    )


def test_a_peer_with_the_group_secret_cannot_predict_the_private_share():
    client, twin = parties(2, 50_000)[0], parties(2, 50_000)[0]
    twin.rng = np.random.default_rng(99)
    same = CpqLambda(mixing=0.5).thresholds(client) == CpqLambda(mixing=0.5).thresholds(twin)
    assert same.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("epsilon", [1e-9, 0.3, 1.0, 5.0, 40.0, 100.0])
def test_no_input_takes_a_bit_past_its_budget(epsilon):
    wild = np.array([-np.inf, -1e30, -RADIUS, np.nan, RADIUS, 1e30, np.inf], dtype=np.float32)
    ones = np.ceil(LdpFl(epsilon=epsilon).probability(wild) / GRID) * GRID
    assert math.log(ones.max() / ones.min()) <= epsilon
    assert math.log((1 - ones.min()) / (1 - ones.max())) <= epsilon


def test_payload_sizes():
    client = parties(2, reference.PARAMETERS)[0]
    update = np.linspace(-1, 1, reference.PARAMETERS, dtype=np.float32)
    assert {len(mechanism.encode(client, update)) for mechanism in ONE_BIT} == {3707}
    plain = NoPrivacy()
    np.testing.assert_array_equal(plain.reconstruct(client.public, plain.encode(client, update)), update)
