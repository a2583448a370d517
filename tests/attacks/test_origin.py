import numpy as np
import pytest

from fleetveil.attacks.attack import Truth, View
from fleetveil.attacks.origin import Evidence, KnownOrigin, guess_origins
from fleetveil.federation.rsu_log import LoggedRound
from fleetveil.privacy.mechanisms.none import NoPrivacy
from fleetveil.tasks.routing import Routing

ORIGINS = [at % 4 for at in range(40)]


def view_with(paper, signal):
    """A log in which each upload leans towards its origin's own direction by `signal`."""
    rng, task = np.random.default_rng(0), Routing(hidden=[16])
    model = task.network(paper.roads).initial_model(rng)
    leanings = rng.normal(size=(4, len(model)))
    log = []
    for round_ in range(1, 7):
        updates = 0.01 * (signal * leanings[ORIGINS] + rng.normal(size=(40, len(model))))
        uploads = {vehicle: update.astype("<f4").tobytes() for vehicle, update in enumerate(updates)}
        log.append(LoggedRound(round_, 0, tuple(range(40)), model, {"upload": uploads}, np.empty(0)))
    return View(log, 40, 6, task, NoPrivacy(), paper.roads, paper.destination)


@pytest.mark.parametrize(("signal", "accuracy"), [(1.0, 1.0), (0.0, 0.25)])
def test_it_finds_what_is_there_and_the_control_finds_nothing(paper, signal, accuracy):
    scores = KnownOrigin().run(view_with(paper, signal), Truth(ORIGINS, seed=0))
    assert (scores["chance"], scores["uploads_observed"]) == (0.25, 240)
    assert (scores["accuracy"], scores["shuffled_accuracy"]) == pytest.approx((accuracy, 0.25), abs=0.07)


def test_evidence_adds_up_and_a_vehicle_never_heard_gets_a_random_guess():
    vehicles = np.array([0, 0, 1, 1, 2, 2, 2])
    evidence = Evidence(vehicles, np.array([[-1.0], [-1], [1], [1], [-0.1], [-0.1], [2]]))
    guesses = guess_origins(evidence, {0: 7, 1: 8}, 200, 0.1, np.random.default_rng(0))
    assert guesses[:3].tolist() == [7, 8, 8]
    assert np.mean(guesses[3:] == 7) == pytest.approx(0.5, abs=0.1)


def test_an_empty_log_gives_chance(paper):
    empty = View([], 40, 6, Routing(), NoPrivacy(), paper.roads, paper.destination)
    assert KnownOrigin(selections=20).run(empty, Truth(ORIGINS, 0))["accuracy"] == pytest.approx(
        0.25, abs=0.05
    )
