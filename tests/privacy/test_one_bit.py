import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm, uniform

from fleetveil.privacy.events import PairedBits
from fleetveil.privacy.mechanisms.cpq import Cpq, CpqLambda
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.mechanisms.none import NoPrivacy
from fleetveil.privacy.mechanisms.stratified import Stratified
from fleetveil.privacy.pairing import GRID, RoundSecret, own_pair_values, paired, ranking
from tests.privacy import reference
from tests.privacy.fleet import decoded, mean_error, parties
from tests.privacy.reference import RADIUS

ONE_BIT = [LdpFl(), Cpq(), CpqLambda(), Cpq(shared_bits=2), CpqLambda(mixing=[0.2, 1]), Stratified()]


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


@pytest.mark.parametrize(
    ("w1", "w2", "epsilon", "mixing", "ldp_fl", "cpq", "cpq_lambda"), reference.PAIR_AVERAGE_MSE
)
def test_the_error_of_a_pair(w1, w2, epsilon, mixing, ldp_fl, cpq, cpq_lambda):
    mechanisms = [LdpFl(epsilon=epsilon), Cpq(epsilon=epsilon), CpqLambda(epsilon=epsilon, mixing=mixing)]
    errors = [mean_error(mechanism, [w1, w2], 400_000) for mechanism in mechanisms]
    assert errors == pytest.approx([ldp_fl, cpq, cpq_lambda], rel=0.015)


def independent_error(inputs):
    """CPQ eq. 4."""
    return np.sum(LdpFl().level ** 2 - np.square(inputs)) / len(inputs) ** 2


@pytest.mark.parametrize(("mean", "sd", "arrive", "of_pairs", "of_strata"), reference.COUPLING_MSE_RATIO)
@pytest.mark.parametrize("mechanism", [Cpq(), Stratified(mixing=1)], ids=["cpq", "stratified"])
def test_the_error_of_a_fleet_with_missing_partners(mechanism, mean, sd, arrive, of_pairs, of_strata):
    ratio = of_pairs if mechanism.name == "cpq" else of_strata
    inputs = RADIUS * np.clip(mean + sd * norm.ppf((np.arange(50) + 0.5) / 50), -1, 1)
    rng = np.random.default_rng(1)
    subsets = [rng.choice(50, arrive, replace=False) for _ in range(20)]
    rows = decoded(mechanism, inputs, 30_000).astype(float)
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
    thresholds = paired(RoundSecret(b"k" * 32, b"", tuple(range(50)), 1, 20_000))[:26]
    pairs = (thresholds[:, None] + thresholds[None] == 1 - GRID).sum(axis=(0, 1)).mean() / 2
    assert pairs == pytest.approx(expected["complete_pairs"], rel=0.01)
    assert 2 * pairs / 26 == pytest.approx(expected["share_of_uploads_paired"], rel=0.01)


@pytest.mark.parametrize(("epsilon", "floor", "floor_at_the_end"), reference.DELTA_FLOOR)
def test_plain_cpq_has_counts_that_only_one_input_can_give(epsilon, floor, floor_at_the_end):
    def share_with_26_ones(mine):
        return np.mean((decoded(Cpq(epsilon=epsilon), [mine] + [0.0] * 49, 40_000) > 0).sum(axis=0) == 26)

    assert share_with_26_ones(RADIUS) == pytest.approx(floor, rel=0.04)
    assert share_with_26_ones(-RADIUS) == 0
    # With the others at the high end, 50 ones need all 25 pairs to agree, and the low input's pair cannot.
    coupled = PairedBits(epsilon, 1.0, 1)
    assert coupled.law(False)[3] == 0
    assert coupled.law(True)[3] ** 25 == pytest.approx(floor_at_the_end, rel=1e-6)


@pytest.mark.parametrize("members", [(4, 9), (3, 0, 7), tuple(range(50)), tuple(range(11))])
def test_the_fleets_pairing_is_each_vehicles_own(members):
    shared = RoundSecret(b"k" * 32, b"epoch", members, 3, 1500)
    everyone = paired(shared)
    for row, me in zip(everyone, members, strict=True):
        np.testing.assert_array_equal(row, own_pair_values(shared, me))
    assert (np.isnan(everyone).sum(axis=0) == len(members) % 2).all()
    assert not np.array_equal(everyone, paired(replace(shared, round=4)), equal_nan=True)


@pytest.mark.parametrize("largest", [3, 500, 2**64 - 1])
def test_ranking_is_a_stable_argsort_even_with_ties(largest):
    keys = np.random.default_rng(0).integers(largest, size=(9, 200), dtype=np.uint64)
    np.testing.assert_array_equal(ranking(keys), np.argsort(keys, axis=0, kind="stable"))


def test_each_vehicle_has_its_own_mixing():
    """CPQ eq. 15, with μ = λ₁λ₂."""
    error = mean_error(CpqLambda(mixing=[0.5, 0.9]), [0.0, 0.0], 400_000)
    assert error == pytest.approx((1 - 0.45) * independent_error(np.zeros(2)), rel=0.01)


@pytest.mark.parametrize("bits", [1, 3, 8])
def test_few_shared_bits_cost_no_more_than_proposition_2_allows(bits):
    inputs = [0.01, -0.004]
    excess = mean_error(Cpq(shared_bits=bits), inputs, 400_000) - reference.PAIR_AVERAGE_MSE[1][5]
    assert -3e-6 < excess < Cpq().level ** 2 / 2 ** (bits - 2)


def appendix_a(x, epsilon):
    """Each scheme in its own terms: the chance of a one, and the two decoded values."""
    r, e = RADIUS, math.exp(epsilon)
    rounded_up = (x + r) / (2 * r)
    duchi = r * (e + 1) / (e - 1)
    yield rounded_up * e / (e + 1) + (1 - rounded_up) / (e + 1), -duchi, duchi
    m = 2 * r  # 1BitMean, on [0, m].
    yield (
        1 / (e + 1) + (x + r) / m * (e - 1) / (e + 1),
        *(-r + m * ((e + 1) * b - 1) / (e - 1) for b in (0, 1)),
    )
    theta = math.tanh(epsilon / 2) / 2  # PBM with one trial.
    yield 0.5 + theta * x / r, *(r / theta * (b - 0.5) for b in (0, 1))
    most = r + 2 * r / (e - 1)  # RQM with two levels.
    yield (x + most) / (2 * most), -most, most
    # MVU: the narrowest levels at which an unbiased bit is private, found by search.
    level = brentq(lambda level: (level + r) / (level - r) - e, r * (1 + 1e-9), 100 * r, xtol=1e-15)
    yield (x + level) / (2 * level), -level, level
    beta = 2 * r / (e - 1)  # β-StoSign.
    yield (r + beta + x) / (2 * (r + beta)), -(r + beta), r + beta
    sigma = r / math.tanh(epsilon / 2)  # The sign of x + σU, for U uniform on [−1, 1].
    yield uniform(-1, 2).sf(-x / sigma), -sigma, sigma


@pytest.mark.parametrize("epsilon", [0.3, 1.0])
@pytest.mark.parametrize("x", [-RADIUS, -0.003, 0.0, 0.011, RADIUS])
def test_appendix_as_seven_schemes_are_ldp_fl(x, epsilon):
    mechanism = LdpFl(epsilon=epsilon)
    outputs = decoded(mechanism, [x], 1000)
    ours = (mechanism.probability(np.array([x]))[0], outputs.min(), outputs.max())
    assert list(appendix_a(x, epsilon)) == [pytest.approx(ours, rel=1e-6)] * 7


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
