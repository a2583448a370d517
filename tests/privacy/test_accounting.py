import math

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

from fleetveil.privacy import rdp
from fleetveil.privacy.accounting import account, round_up
from fleetveil.privacy.events import PairedBits
from fleetveil.privacy.mechanisms.cpq import Cpq, CpqLambda
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.mechanisms.none import NoPrivacy
from fleetveil.privacy.protocol import Public
from tests.privacy import reference
from tests.privacy.fleet import decoded
from tests.privacy.reference import DELTA, PARAMETERS, RADIUS, VEHICLES

PAPER = Public(0, tuple(range(VEHICLES)), PARAMETERS, rounds=100)


@pytest.mark.parametrize(("epsilon", "mixing", "pair", "peer"), reference.STRONGER_VIEWS)
def test_stronger_views(epsilon, mixing, pair, peer):
    claim = CpqLambda(epsilon=epsilon, mixing=mixing).claim(PAPER)
    assert (claim.eps_parameter, claim.eps_pair, claim.eps_peer) == pytest.approx(
        (epsilon, pair, peer), rel=1e-7
    )


@pytest.mark.parametrize(("epsilon", "mixing", "order", "divergence"), reference.D_NU)
def test_divergence_of_one_coordinate(epsilon, mixing, order, divergence):
    assert PairedBits(epsilon, mixing, 1).renyi(np.array([order]))[0] == pytest.approx(divergence, rel=1e-7)


@pytest.mark.parametrize("mine", [-RADIUS, RADIUS])
def test_the_event_is_the_law_of_the_real_encoder(mine):
    bits = decoded(CpqLambda(), [mine, RADIUS], 200_000) > 0
    seen = np.bincount(2 * bits[0] + bits[1], minlength=4) / bits.shape[1]
    assert seen == pytest.approx(CpqLambda().claim(PAPER).upload.joint(mine > 0, True), abs=0.004)


@pytest.mark.parametrize(("epsilon", "mixing", "rounds", "classic", "tight"), reference.VECTOR_EPS)
def test_uploads_and_runs(epsilon, mixing, rounds, classic, tight):
    mechanism = CpqLambda(epsilon=epsilon, mixing=mixing) if mixing else LdpFl(epsilon=epsilon)
    claim = mechanism.claim(PAPER)
    assert rdp.epsilon(claim.upload, rounds, DELTA, rdp.classic) == pytest.approx(classic, rel=1e-7)
    assert tight * (1 - 1e-7) <= account(claim, rounds, uploads=rounds)["eps_run"] <= classic


def calibrated_error(mixing, convert):
    """ε_p for ε = 1 an upload, and the error of FedAvg at the centre (CPQ eq. D.8)."""
    epsilon = brentq(
        lambda s: rdp.epsilon(PairedBits(s, mixing, PARAMETERS), 1, DELTA, convert) - 1, 1e-4, 1e-2
    )
    return epsilon, (1 - mixing**2) * LdpFl(epsilon=epsilon).level ** 2 / VEHICLES


@pytest.mark.parametrize(
    ("name", "convert"), [("rdp_classic", rdp.classic), ("rdp_cks", rdp.canonne_kamath_steinke)]
)
def test_table_1(name, convert):
    (s, mse_cpq), (s0, mse_ldpfl) = calibrated_error(0.627, convert), calibrated_error(0, convert)
    level, level0 = LdpFl(epsilon=s).level, LdpFl(epsilon=s0).level
    bound = level**2 * (1 - 4 * 0.627**2 / (1 + math.exp(s)) ** 2) / (level0**2 - RADIUS**2)
    found = {"s": s, "s0": s0, "mse_cpq": mse_cpq, "mse_ldpfl": mse_ldpfl}
    found |= {"ratio": mse_cpq / mse_ldpfl, "ratio_bound_D9": bound}
    assert found == pytest.approx({key: reference.TABLE_1[name][key] for key in found}, rel=1e-6)


def test_the_best_mixing():
    best = minimize_scalar(lambda mixing: calibrated_error(mixing, rdp.classic)[1], bounds=(0.3, 0.9))
    expected = reference.BEST_LAMBDA["rdp_classic"]
    assert best.x == pytest.approx(expected["lam"], abs=5e-4)
    assert best.fun / calibrated_error(0, rdp.classic)[1] == pytest.approx(expected["ratio"], rel=1e-6)


@pytest.mark.parametrize("mechanism", [Cpq(), CpqLambda(mixing=1), NoPrivacy()])
def test_no_bound_is_infinite_and_explained(mechanism):
    figures = account(mechanism.claim(PAPER), rounds=10, uploads=3)
    assert {figures[name] for name in ("eps_pair", "eps_peer", "eps_upload", "eps_run")} == {math.inf}
    assert figures["eps_parameter"] == getattr(mechanism, "epsilon", math.inf)
    assert figures["note"]


def test_a_run_is_charged_for_the_uploads_begun():
    runs = [account(LdpFl().claim(PAPER), rounds=100, uploads=uploads) for uploads in (0, 1, 40)]
    assert [run["eps_run"] for run in runs[:2]] == [0, runs[0]["eps_upload"]]
    assert 39 * 13_700 < runs[2]["eps_run"] < 40 * runs[0]["eps_upload"]


def test_rounding_never_flatters():
    assert [round_up(value, 3) for value in (1.0, 0.3, 1.2301, 14350.7)] == [1.0, 0.3, 1.24, 14400]
