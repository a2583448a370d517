import itertools
import math

import numpy as np
import pytest
from dp_accounting import get_epsilon_gaussian
from dp_accounting.pld import privacy_loss_distribution
from scipy.optimize import brentq
from scipy.stats import multinomial

from fleetveil.privacy import rdp
from fleetveil.privacy.accounting import account, epsilon_text, lower_text, round_up, tight_epsilon
from fleetveil.privacy.events import GaussianNoise, LaplaceNoise, PairedBits
from fleetveil.privacy.mechanisms.additive import Gaussian, Laplace
from fleetveil.privacy.mechanisms.cpq import Cpq, CpqLambda
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.mechanisms.none import NoPrivacy
from fleetveil.privacy.mechanisms.stratified import Stratified
from fleetveil.privacy.protocol import Public
from tests.privacy import reference
from tests.privacy.fleet import decoded
from tests.privacy.reference import DELTA, PARAMETERS, RADIUS, VEHICLES

CPQ_FLEET = Public(0, tuple(range(VEHICLES)), PARAMETERS, rounds=100)


@pytest.mark.parametrize(("epsilon", "mixing", "pair", "peer"), reference.STRONGER_VIEWS)
def test_stronger_views(epsilon, mixing, pair, peer):
    claim = CpqLambda(epsilon=epsilon, mixing=mixing).claim(CPQ_FLEET)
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
    assert seen == pytest.approx(CpqLambda().claim(CPQ_FLEET).upload.law(mine > 0), abs=0.004)


@pytest.mark.slow
@pytest.mark.parametrize(("epsilon", "mixing", "rounds", "classic", "tight"), reference.VECTOR_EPS)
def test_uploads_and_runs(epsilon, mixing, rounds, classic, tight):
    mechanism = CpqLambda(epsilon=epsilon, mixing=mixing) if mixing else LdpFl(epsilon=epsilon)
    claim = mechanism.claim(CPQ_FLEET)
    assert rdp.epsilon(claim.upload, rounds, DELTA, rdp.classic) == pytest.approx(classic, rel=1e-7)
    # For λ > 0 the reference is a floor, which no proven bound goes under.
    proven = account(claim, rounds, uploads=rounds)["eps_run"]
    assert tight * (1 - 1e-7) <= proven <= tight * (1 + (5e-4 if mixing else 1e-5)) < classic


def test_a_neighbour_that_moves_coordinates_both_ways_is_covered():
    event = PairedBits(1.0, 0.25, 15)
    low, high = event.law(False), event.law(True)

    def exact(moved_down):
        """Outcomes grouped by how often each of a coordinate's four occurs."""
        halves = []
        for p, q, count in [(high, low, moved_down), (low, high, 15 - moved_down)]:
            counts = np.array([c for c in itertools.product(range(count + 1), repeat=4) if sum(c) == count])
            halves.append(
                (multinomial.pmf(counts, count, p) if count else np.ones(1), counts @ np.log(p / q))
            )
        masses, losses = np.outer(halves[0][0], halves[1][0]), np.add.outer(halves[0][1], halves[1][1])
        return brentq(
            lambda epsilon: np.sum(masses * np.maximum(1 - np.exp(epsilon - losses), 0)) - 0.01, 0, 30
        )

    by_mixture = [exact(moved_down) for moved_down in range(16)]
    assert max(by_mixture) == pytest.approx(13.2176, abs=1e-4)
    assert max(by_mixture[0], by_mixture[15]) == pytest.approx(13.2156, abs=1e-4)  # One direction alone.
    assert max(by_mixture) <= tight_epsilon(event, 1, 0.01) <= 13.23


def test_composition_agrees_with_dp_accounting_and_the_closed_form():
    laplace = (
        privacy_loss_distribution.from_laplace_mechanism(1 / 0.3)
        .self_compose(60)
        .get_epsilon_for_delta(DELTA)
    )
    assert tight_epsilon(LaplaceNoise(0.3, 20), 3, DELTA) == pytest.approx(laplace, rel=5e-4)
    for multiplier, count, uploads in [(30, 20, 3), (3.73, PARAMETERS, 100)]:
        exact = get_epsilon_gaussian(multiplier / math.sqrt(count * uploads), DELTA)
        assert exact <= tight_epsilon(GaussianNoise(multiplier, count), uploads, DELTA) <= exact * (1 + 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LdpFl, CpqLambda, Stratified, Gaussian, Laplace])
@pytest.mark.parametrize("epsilon", [0.01, 5.0])
def test_three_million_compositions_are_tighter_than_rdp_and_above_their_mean(kind, epsilon):
    event = kind(epsilon=epsilon).claim(CPQ_FLEET).upload
    mean_loss = 100 * event.renyi(np.array([1 + 1e-6]))[0]
    assert mean_loss < tight_epsilon(event, 100, DELTA) < rdp.epsilon(event, 100, DELTA)


def test_a_delta_below_the_rounding_error_falls_back_on_rdp():
    bound = account(LdpFl(delta=1e-14).claim(CPQ_FLEET), 100, 100)["bounds"]["eps_run"]
    assert bound["method"].startswith("RDP") and 1.37e6 < bound["epsilon"] < 1.39e6


def test_the_claim_is_for_the_most_exposed_vehicles():
    claim = CpqLambda(mixing=[0.1, 0.9, 0.0, 0.625]).claim(Public(0, (0, 1, 2, 3), PARAMETERS, 1))
    assert (claim.eps_pair, claim.eps_peer) == pytest.approx(
        (1.7474989, 3.5885844)
    )  # μ = 0.75², and λ = 0.9.


@pytest.mark.slow
@pytest.mark.parametrize("bits", [1, 2, 3, 5])
@pytest.mark.parametrize("epsilon", [0.3, 1.0, 3.0])
def test_few_shared_bits_need_no_correction(bits, epsilon):
    """The exact law of CPQ eq. E.1, at any inputs, stays within one blend of the two directions."""
    event, cells = PairedBits(epsilon, 0.75, 1), np.arange(2**bits)
    ratios = np.exp(np.linspace(-5, 5, 120))[:, None]

    def law(u, z):
        mine, theirs = np.clip(2**bits * u - cells, 0, 1), np.clip(2**bits * z - cells[::-1], 0, 1)
        coupled = np.array([1 - mine, mine]) @ np.array([1 - theirs, theirs]).T / len(cells)
        return np.ravel(0.75**2 * coupled + (1 - 0.75**2) * np.outer([1 - u, u], [1 - z, z]))

    def curve(p, q):
        return np.maximum(p - ratios * q, 0).sum(axis=1)

    down, up = curve(event.law(True), event.law(False)), curve(event.law(False), event.law(True))
    for u, v, z in itertools.product(np.linspace(*event.ends, 7), repeat=3):
        share = np.clip((z - event.ends[0]) / np.ptp(event.ends), 0, 1)  # Where the partner lies.
        blends = [t * down + (1 - t) * up for t in (share, 1 - share, *np.linspace(0, 1, 201))]
        assert (curve(law(u, z), law(v, z)) <= np.array(blends) + 1e-12).all(axis=1).any()


def test_a_peer_learns_more_of_a_run_only_where_randomness_is_shared():
    paired, alone = (account(kind(epsilon=0.01).claim(CPQ_FLEET), 100, 100) for kind in (CpqLambda, LdpFl))
    assert paired["eps_run_peer"] > 10 * paired["eps_run"]
    assert alone["eps_run_peer"] == alone["eps_run"]


def test_next_to_no_noise_still_gets_its_bound():
    mean_loss = PARAMETERS * (2 * RADIUS / 1e-5) ** 2 / 2
    assert mean_loss < account(Gaussian(sigma=1e-5).claim(CPQ_FLEET), 1, 1)["eps_run"] < 1.001 * mean_loss


def test_stratified_claims_only_what_holds_with_the_threshold_revealed():
    claim, paired = Stratified().claim(CPQ_FLEET), CpqLambda().claim(CPQ_FLEET)
    eps_c = math.log((0.75 + 0.25 * math.e / (1 + math.e)) / (0.25 / (1 + math.e)))  # CPQ eq. 14.
    assert claim.eps_pair == claim.eps_peer == pytest.approx(eps_c)
    assert claim.upload.pure_epsilon() == pytest.approx(PARAMETERS * eps_c)
    assert account(claim, 1, 1)["eps_upload"] > account(paired, 1, 1)["eps_upload"]


@pytest.mark.parametrize("mechanism", [Cpq(), CpqLambda(mixing=1), Stratified(mixing=1), NoPrivacy()])
def test_no_bound_is_infinite_and_explained(mechanism):
    bounds = account(mechanism.claim(CPQ_FLEET), rounds=10, uploads=3)
    assert {bounds[name] for name in ("eps_pair", "eps_peer", "eps_upload", "eps_run")} == {math.inf}
    assert bounds["eps_parameter"] == getattr(mechanism, "epsilon", math.inf)
    assert bounds["note"]


def test_a_run_is_charged_for_the_uploads_begun():
    runs = [account(LdpFl().claim(CPQ_FLEET), rounds=100, uploads=uploads) for uploads in (0, 1, 40)]
    assert [run["eps_run"] for run in runs[:2]] == [0, runs[0]["eps_upload"]]
    assert 39 * 13_700 < runs[2]["eps_run"] < 40 * runs[0]["eps_upload"]


def test_rounding_never_flatters():
    assert [round_up(value, 3) for value in (1.0, 0.3, 1.2301, 14350.7)] == [1.0, 0.3, 1.24, 14400]
    assert [epsilon_text(value) for value in (1.74741, 14427.01, math.inf)] == ["1.748", "14,428", "no bound"]
    assert lower_text(0.9899) == "0.989"
