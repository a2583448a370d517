"""Every key here comes from the operating system."""

import itertools
import os

import numpy as np
import pytest
from scipy import stats

from fleetveil.crypto import shamir
from fleetveil.crypto.masks import mask_sum
from fleetveil.privacy.secure.gate import Gate, Refused, Trustee

MODULI, SURVIVORS = (3**7, 3**18), [0, 2, 3]


def custody(count=5, quorum=3, dimensions=50):
    gate = Gate(count, quorum, least_survivors=3, dimensions=dimensions, moduli=MODULI)
    keys = {client: gate.new_keys() for client in range(5)}
    return (
        gate,
        keys,
        [Trustee(gate, at, {c: gate.keys_for(at, k) for c, k in keys.items()}) for at in range(count)],
    )


def pads(gate, keys, round_=1, survivors=SURVIVORS):
    return sum(gate.pad(keys[client], round_) for client in survivors) % np.array(MODULI)[:, None]


@pytest.mark.parametrize(("count", "quorum"), [(1, 1), (3, 2), (5, 3), (4, 4)])
def test_any_quorum_opens_and_one_fewer_cannot(count, quorum):
    gate, keys, trustees = custody(count, quorum)
    tokens = {trustee.number: trustee.token(1, SURVIVORS, [0, 1]) for trustee in trustees}
    for some in itertools.combinations(tokens, quorum):
        found = gate.aggregate_pad({at: tokens[at] for at in some})
        np.testing.assert_array_equal(found % np.array(MODULI)[:, None], pads(gate, keys))
    for some in itertools.combinations(tokens, quorum - 1):
        with pytest.raises(Refused, match=f"takes {quorum} of the {count}"):
            gate.aggregate_pad({at: tokens[at] for at in some})


def test_all_that_two_of_five_trustees_know_leaves_a_uniform_pad():
    gate, keys, trustees = custody(dimensions=20_000)
    for some in itertools.combinations(trustees, 2):
        known = {
            at: part
            for t in some
            for at, part in zip(gate.sets_of(t.number), t.token(1, SURVIVORS, [0]), strict=True)
        }
        left = (pads(gate, keys)[0] - sum(known.values())[0]) % MODULI[0]
        assert stats.chisquare(np.bincount(left % 81)).pvalue > 1e-9  # The keys are not seeded.


def test_pads_differ_by_round_stage_and_survivors():
    gate, keys, _ = custody(dimensions=2000)
    first = pads(gate, keys)
    for other in (
        pads(gate, keys, round_=2)[0],
        first[1] % MODULI[0],
        pads(gate, keys, survivors=[0, 2, 4])[0],
    ):
        assert np.mean(other == first[0]) < 0.02


def test_the_record_refuses_a_second_set_a_rollback_and_too_few():
    gate, _, [trustee, *_] = custody()
    token = trustee.token(5, SURVIVORS, [0])
    trustee = Trustee.load(gate, 0, trustee.dump())
    for round_, survivors, reason in [
        (5, [0, 2, 3, 4], "bound to another set"),
        (4, SURVIVORS, "do not roll back"),
        (6, [0, 1], "fewer survivors"),
        (6, [0, 1, 1], "fewer survivors"),
        (6, [0, 1, 9], "never set up"),
    ]:
        with pytest.raises(Refused, match=reason):
            trustee.token(round_, survivors, [0])
    trustee.token(6, [1, 2, 3], [0])
    np.testing.assert_array_equal(trustee.token(5, SURVIVORS[::-1], [0]), token)


def test_a_threshold_of_shares_recovers_the_secret_and_fewer_do_not():
    secret, shares = shamir.deal(64, 22, os.urandom)
    for holders in (range(22), range(63, 41, -1), range(0, 64, 3), range(64)):
        assert shamir.recover(holders, [shares[at] for at in holders]) == secret
    assert shamir.recover(range(21), shares[:21]) != secret


@pytest.mark.parametrize("modulus", [3**16, 3**29])
def test_masks_are_drawn_by_rejection(modulus):
    """Plain wrap-around would make the lowest 77% of 3^16's residues 1% likelier than the others."""
    residues = mask_sum([bytes(32)], 1, 0, 4_000_000, modulus)
    edge = 2**32 % modulus if modulus < 2**32 else modulus // 2
    assert stats.binomtest(int((residues < edge).sum()), len(residues), edge / modulus).pvalue > 1e-3
    assert 0 <= residues.min() <= residues.max() < modulus
