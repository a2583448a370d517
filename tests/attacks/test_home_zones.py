"""The origin attack in a city: its zones, and what its attackers can and cannot tell."""

import numpy as np
import pytest

from fleetveil.attacks.attack import Recording
from fleetveil.attacks.origin.city import scoring, zones
from fleetveil.attacks.origin.city.attackers import ByReports, Known
from fleetveil.attacks.view import View
from fleetveil.federation.rsu_log import ATTEMPT, LoggedRound


def test_zones_hold_equally_many_homes_and_never_part_one_place():
    spread_out = np.random.default_rng(0).uniform(0, 1000, size=(400, 2))
    assert np.bincount(zones.of_homes(spread_out, 8)).tolist() == [50] * 8
    three_places = np.repeat([[0.0, 0.0], [5.0, 0.0], [0.0, 9.0]], [10, 20, 30], axis=0)
    assert sorted(np.bincount(zones.of_homes(three_places, 8))) == [10, 20, 30]


@pytest.mark.parametrize(("noise", "least", "most"), [(0, 1, 1), (0.3, 0.9, 1), (30, 0.15, 0.35)])
def test_reports_name_the_zone_until_noise_drowns_them(noise, least, most):
    rng = np.random.default_rng(0)
    true_zones = rng.integers(4, size=800)
    true_reports = np.eye(4)[true_zones]
    observed = true_reports + rng.normal(0, noise, true_reports.shape)
    true_reports[400:] = np.nan  # So that the attacker cannot have read its targets' own.
    known = Known(np.arange(400), true_zones[:400], zone_count=4)
    chances = ByReports(observed, np.ones(800), true_reports).chances(known, np.arange(400, 800))
    assert least <= np.mean(chances.argmax(axis=1) == true_zones[400:]) <= most


def test_contacts_alone_name_the_zone_if_each_has_its_own_rsu(town):
    origins = [trip.origin for trip in town.trips]
    from_the_west = np.array(origins) == town.links.edges.index("from_west")
    attempts = np.zeros(len(origins), dtype=ATTEMPT)
    attempts["vehicle"] = np.arange(len(origins))
    attempts["rsu"] = from_the_west
    log = [LoggedRound(1, 0, tuple(range(len(origins))), np.zeros(1), {}, attempts)]
    view = View(log, len(origins), rounds=1, task=None, mechanism=None, blocks=[1], roads=town.links, rsus=2)

    scores = scoring.run(Recording(view, origins, seed=0), zone_count=8)
    assert scores["accuracy"] == 1
    assert scores["chance"] == from_the_west.mean()
    assert scores["shuffled_accuracy"] < scores["chance"] + 0.1
