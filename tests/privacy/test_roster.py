"""What an RSU that lies about the roster can and cannot gain."""

import numpy as np
import pytest

from fleetveil.errors import InputError
from fleetveil.flower import PrivacyPlan
from fleetveil.privacy.audit import AuditSettings, audit
from fleetveil.privacy.mechanisms.cpq import Cpq, CpqLambda
from fleetveil.privacy.mechanisms.stratified import Stratified
from fleetveil.privacy.pairing import GRID
from fleetveil.privacy.protocol import RSU
from tests.privacy.fleet import parties


def thresholds(mechanism, rosters):
    """Each client's, when it is told the roster given for it."""
    clients = parties(8, 20_000)
    for client, listed in zip(clients, rosters, strict=False):
        bitmap = listed if isinstance(listed, bytes) else np.packbits(np.isin(range(8), listed)).tobytes()
        client.inbox["roster"] = {RSU: bitmap}
    return np.array([mechanism.thresholds(client) for client in clients[: len(rosters)]])


def test_a_roster_of_two_reveals_the_pair():
    assert (thresholds(Cpq(pairing="roster"), [(0, 1), (0, 1)]).sum(axis=0) == 1 - GRID).all()


@pytest.mark.parametrize("mechanism", [Cpq(pairing="roster"), Stratified(pairing="roster", mixing=1.0)])
def test_different_rosters_share_nothing(mechanism):
    """Each is told that it is vehicle 0's only partner. With keys blind to the roster, all would be."""
    told = thresholds(mechanism, [(0, 7), *((0, other) for other in range(1, 7))])
    assert len(np.unique([told, 1 - GRID - told])) == 2 * told.size
    assert np.abs(np.corrcoef(told) - np.eye(7)).max() < 0.03


@pytest.mark.parametrize("listed", [(), (0,), (2, 3), b"", b"\xff\xff"])
def test_a_vehicle_without_a_partner_on_the_roster_draws_privately(listed):
    private = parties(8, 20_000)[0].rng.random(20_000)
    np.testing.assert_array_equal(thresholds(Cpq(pairing="roster"), [listed])[0], private)


def test_the_bounds_are_unchanged_and_the_audits_rsu_attains_the_pairs():
    public, settings = parties(50, 100)[0].public, AuditSettings(trials=200_000)
    group, roster = CpqLambda(), CpqLambda(pairing="roster")
    assert roster.claim(public).upload == group.claim(public).upload
    assert "lies about the roster" in roster.claim(public).note
    hidden, chosen = (audit(mechanism, 20, settings)["views"]["rsu"] for mechanism in (group, roster))
    assert hidden["lower"] < 1.3 < 0.95 * chosen["proven"] < chosen["lower"] <= chosen["proven"]


def test_the_flower_mod_refuses_a_roster():
    with pytest.raises(InputError, match="roster"):
        PrivacyPlan("cpq_lambda", {"pairing": "roster"}, clients=4)
