import math

import numpy as np
import pytest
from pytest import approx

from fleetveil.privacy import accounting, audit, rdp
from fleetveil.privacy.mechanisms.clip_noise import ClipNoise
from fleetveil.privacy.protocol import Public
from tests.privacy.fleet import parties

PUBLIC = Public(0, tuple(range(10)), 178_310, rounds=20)
# Computed independently, for 20 rounds and δ = 1e-5: σ, sensitivity / C, eq. 5's order and ε, and the
# exact ε.
TABLE_II = [
    (0.05, 1, 1.0536491, 4429.1932, 4380.4866),
    (0.1, 1, 1.1072983, 1214.5966, 1189.7767),
    (0.2, 1, 1.2145966, 357.2983, 344.45102),
    (0.5, 1, 1.5364915, 82.919321, 77.330091),
    (1, 1, 2.072983, 31.45966, 28.373474),
    (0.05, 2, 1.0268246, 16858.386, 16761.939),
    (0.1, 2, 1.0536491, 4429.1932, 4380.4866),
    (0.2, 2, 1.1072983, 1214.5966, 1189.7767),
    (0.5, 2, 1.2682458, 245.83864, 235.39638),
    (1, 2, 1.5364915, 82.919321, 77.330091),
]


@pytest.mark.parametrize(("sigma", "sensitivity", "order", "by_eq_5", "exact"), TABLE_II)
def test_both_adjacencies(sigma, sensitivity, order, by_eq_5, exact):
    claim = ClipNoise(sigma=sigma, clip=0.7).claim(PUBLIC)
    event, name = (
        (claim.upload, "eps_run")
        if sensitivity == 2
        else (claim.variants["zero_out"].upload, "eps_run_zero_out")
    )
    assert rdp.epsilon(event, 20, 1e-5, rdp.classic) == approx(by_eq_5)
    orders = np.array([order])
    assert rdp.classic(20 * event.renyi(orders), orders, 1e-5)[0] == approx(by_eq_5)
    assert exact * (1 - 1e-7) <= accounting.account(claim, 20, 20)[name] <= exact * 1.0001


@pytest.mark.parametrize(
    ("clip", "sigma", "norm", "deviation"),
    [(2.0, 0.0, 2, 0), (2.0, 0.1, 2, 0.2), (None, 0.1, 50, 0.1), (80.0, 0.0, 50, 0)],
)
def test_clipping_and_noise_are_each_optional(clip, sigma, norm, deviation):
    mechanism, [client], update = ClipNoise(clip=clip, sigma=sigma), parties(1, 40_000), np.full(40_000, 0.25)
    noise = mechanism.reconstruct(client.public, mechanism.encode(client, update)) - update * norm / 50
    assert (noise.mean(), noise.std()) == approx((0, deviation), abs=0.003 if sigma else 1e-7)
    assert math.isfinite(accounting.account(mechanism.claim(PUBLIC), 20, 20)["eps_run"]) == bool(
        clip and sigma
    )


@pytest.mark.parametrize("unit", ["upload", "run"])
def test_calibration_meets_the_budget(unit):
    mechanism = ClipNoise(epsilon=3.0, unit=unit)
    claim = mechanism.with_fields(mechanism.calibration(PUBLIC)).claim(PUBLIC)
    assert 2.999 < accounting.account(claim, 20, 20)[f"eps_{unit}"] <= 3


def test_the_audit_puts_the_whole_norm_on_one_parameter():
    found = audit.audit(ClipNoise(sigma=2.0), 3, audit.AuditSettings(trials=200_000))
    assert 1 < found["eps_audit"] < found["eps_parameter"] and not found["violated"]
