import math

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

from fleetveil.errors import RunError
from fleetveil.privacy import rdp
from fleetveil.privacy.accounting import account
from fleetveil.privacy.events import GaussianNoise, LaplaceNoise, PairedBits
from fleetveil.privacy.losses import compose
from fleetveil.privacy.mechanisms.additive import Gaussian, Laplace
from fleetveil.privacy.mechanisms.cpq import CpqLambda
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.mechanisms.stratified import Stratified
from fleetveil.privacy.protocol import Public
from tests.privacy import reference
from tests.privacy.fleet import decoded, parties
from tests.privacy.reference import DELTA, PARAMETERS, RADIUS, VEHICLES

CPQ_FLEET = Public(0, tuple(range(VEHICLES)), PARAMETERS, rounds=100)


def each_direction_alone(event):
    """The reference's `tight`: exact without mixing, and a lower estimate with it."""
    cases = (
        [compose([(one, event.count)]) for one in event.directions()]
        if hasattr(event, "law")
        else [event.losses()]
    )
    return max(case.epsilon(DELTA) for case in cases)


ACCOUNTANTS = {
    "rdp_classic": lambda event: rdp.epsilon(event, 1, DELTA, rdp.classic),
    "rdp_cks": lambda event: rdp.epsilon(event, 1, DELTA),
    "tight": each_direction_alone,
}


def strength(accountant, event):
    return brentq(lambda s: ACCOUNTANTS[accountant](event(s)) - 1, 3e-4, 3e-3, rtol=1e-9, xtol=1e-15)


def bit_error(accountant, mixing):
    """ε_p for ε = 1 an upload, and the error of FedAvg at the centre (CPQ eq. D.8)."""
    epsilon = strength(accountant, lambda s: PairedBits(s, mixing, PARAMETERS))
    return epsilon, (1 - mixing**2) * LdpFl(epsilon=epsilon).level ** 2 / VEHICLES


@pytest.mark.parametrize("accountant", ACCOUNTANTS)
def test_table_1(accountant):
    (s, mse_cpq), (s0, mse_ldpfl) = bit_error(accountant, 0.627), bit_error(accountant, 0)
    sigma = 2 * RADIUS / strength(accountant, lambda s: GaussianNoise(1 / s, PARAMETERS))
    beta = 2 * RADIUS / strength(accountant, lambda s: LaplaceNoise(s, PARAMETERS))
    level, level0 = LdpFl(epsilon=s).level, LdpFl(epsilon=s0).level
    found = {"s": s, "s0": s0, "sigma": sigma, "beta": beta, "mse_cpq": mse_cpq, "mse_ldpfl": mse_ldpfl}
    found |= {
        "mse_gauss": sigma**2 / VEHICLES,
        "mse_laplace": 2 * beta**2 / VEHICLES,
        "ratio": mse_cpq / mse_ldpfl,
    }
    found["ratio_bound_D9"] = level**2 * (1 - 4 * 0.627**2 / (1 + math.exp(s)) ** 2) / (level0**2 - RADIUS**2)
    assert found == pytest.approx(reference.TABLE_1[accountant], rel=3e-4 if accountant == "tight" else 1e-6)
    assert 1 - found["ratio"] == pytest.approx(0.165, abs=0.0002 if accountant == "rdp_classic" else 0.002)


@pytest.mark.slow
@pytest.mark.parametrize("accountant", ["rdp_classic", "tight"])
def test_the_best_mixing(accountant):
    mixings = np.linspace(
        0.57, 0.69, 7
    )  # A parabola through these, since a grid makes `tight` slightly rough.
    ratios = [bit_error(accountant, mixing)[1] / bit_error(accountant, 0)[1] for mixing in mixings]
    best = minimize_scalar(np.polynomial.Polynomial.fit(mixings, ratios, 3), bounds=(0.57, 0.69))
    assert best.x == pytest.approx(reference.BEST_LAMBDA[accountant]["lam"], abs=3e-3)
    assert best.fun == pytest.approx(reference.BEST_LAMBDA[accountant]["ratio"], rel=3e-4)


def test_the_best_mixing_in_the_limit_of_small_budgets():
    def ratio(mixing):
        divergences = [PairedBits(1e-4, m, 1).renyi(np.array([2.0]))[0] for m in (mixing, 0)]
        return (1 - mixing**2) * divergences[0] / divergences[1]

    best, expected = minimize_scalar(ratio, bounds=(0.3, 0.9)), reference.BEST_LAMBDA["small_s_limit"]
    assert (best.x, best.fun) == pytest.approx((expected["lam"], expected["ratio"]), rel=1e-3)


@pytest.mark.slow
def test_the_proven_calibration_keeps_table_1s_advantage_and_never_beats_the_floor():
    floor = reference.TABLE_1["tight"]
    s0 = LdpFl(unit="upload").calibration(CPQ_FLEET)["epsilon"]
    s = CpqLambda(unit="upload", mixing=0.627).calibration(CPQ_FLEET)["epsilon"]
    assert floor["s0"] * (1 - 1e-4) < s0 <= floor["s0"] * (1 + 1e-7)
    assert floor["s"] * 0.997 < s <= floor["s"]
    assert floor["ratio"] <= (1 - 0.627**2) * (s0 / s) ** 2 < 0.838


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["upload", "run"])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [(LdpFl, {}), (Gaussian, {}), (Laplace, {}), (Stratified, {}), (CpqLambda, {"mixing": "best"})],
)
def test_a_calibrated_mechanism_spends_its_budget_and_no_more(kind, fields, unit):
    public, mechanism = Public(0, (0, 1, 2), 40, rounds=10), kind(epsilon=30, unit=unit, **fields)
    calibrated = mechanism.with_fields(mechanism.calibration(public))
    assert 29.99 < account(calibrated.claim(public), 10, 10)[f"eps_{unit}"] <= 30


@pytest.mark.slow
def test_best_picks_the_mixing_of_cpq_table_1_and_none_for_strata():
    assert CpqLambda(unit="upload", mixing="best").calibration(CPQ_FLEET)["mixing"] == pytest.approx(
        0.63, abs=0.01
    )
    assert Stratified(unit="upload", mixing="best").calibration(CPQ_FLEET)["mixing"] == 0


def test_an_uncalibrated_mechanism_refuses_to_encode():
    with pytest.raises(RunError, match="not calibrated"):
        LdpFl(unit="run").encode(parties(1, 8)[0], np.zeros(8))


@pytest.mark.parametrize(("epsilon", "_", "__", "sigma", "scale"), reference.SCALAR)
def test_additive_noise_is_calibrated_to_the_clipping(epsilon, _, __, sigma, scale):
    gaussian, laplace = Gaussian(epsilon=epsilon), Laplace(epsilon=epsilon)
    assert (gaussian.deviation, laplace.scale) == pytest.approx((sigma, scale), rel=1e-7)
    assert Gaussian(sigma=sigma).claim(CPQ_FLEET).eps_parameter == pytest.approx(epsilon, rel=1e-6)
    for mechanism, deviation, kurtosis in [(gaussian, sigma, 3), (laplace, math.sqrt(2) * scale, 6)]:
        noise = (decoded(mechanism, [7.0], 400_000)[0].astype(float) - RADIUS) / deviation
        assert (noise.mean(), noise.var()) == pytest.approx((0, 1), abs=0.015)
        assert np.mean(noise**4) == pytest.approx(kurtosis, rel=0.06)
