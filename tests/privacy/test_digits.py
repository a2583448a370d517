"""Seeded properties of PSA's encoding."""

import math

import numpy as np
import pytest
from scipy import linalg, stats

from fleetveil.privacy.clipping import clip_norm
from fleetveil.privacy.events import SkellamNoise
from fleetveil.privacy.secure import digits, margins, noise, packing, rotation


def schedule(seed):
    rng = np.random.default_rng(seed)
    radix, widths = int(rng.choice([3, 5, 9])), rng.integers(1, 3, size=rng.integers(1, 5)).tolist()
    return rng, radix, widths, radix ** sum(widths) // 2


@pytest.mark.parametrize("seed", range(20))
def test_symbols_stay_in_range_and_telescope_to_every_resolution(seed):
    rng, radix, widths, reach = schedule(seed)
    points = np.r_[rng.integers(-reach, reach + 1, 2000), -reach, reach].astype(float)
    so_far = 0
    for stage, flat in zip(digits.partition(radix, widths), digits.nested(radix, widths), strict=True):
        assert np.abs(stage.symbols(points)).max() == stage.base // 2
        so_far = so_far + stage.step * stage.symbols(points)
        np.testing.assert_array_equal(
            so_far, (points.astype(int) + stage.step // 2) // stage.step * stage.step
        )
        np.testing.assert_array_equal(so_far, flat.step * flat.symbols(points))
    np.testing.assert_array_equal(so_far, points)


@pytest.mark.parametrize("seed", range(20))
def test_no_two_updates_move_a_stage_by_more_than_its_sensitivity(seed):
    """Besides random pairs: opposite ones, spread so that each coordinate just reaches a digit."""
    rng, radix, widths, reach = schedule(seed)
    size = int(rng.choice([3, 64, 1290]))
    radius = reach * float(rng.choice([1, math.sqrt(size) / 2]))
    for stage in [*digits.partition(radix, widths), *digits.nested(radix, widths)]:
        for trial in range(60):
            dither = rng.random(size) - 0.5
            if trial % 2:
                dither[:] = 0.4999
            one = rng.normal(size=size) * radius * 10 ** rng.uniform(-3, 0)
            if trial % 3 == 0:
                each = rng.integers(1, 4) * stage.step / 2 + 0.5
                one = each * (np.arange(size) < (radius / each) ** 2 - 1)
            shuffled = rng.permutation(-one)
            other = shuffled if trial % 5 == 4 else -one
            pair = [clip_norm(update, radius).clip(-reach, reach) for update in (one, other)]
            moved = np.subtract(*(stage.symbols(digits.quantise(v, dither, reach)) for v in pair))
            assert np.linalg.norm(moved) <= stage.sensitivity(size, radius, reach) + 1e-9


def test_clipping_never_leaves_the_ball():
    rng = np.random.default_rng(0)
    for scale in (1e-3, 1, 1e30):
        assert np.linalg.norm(clip_norm(np.float32(scale * rng.normal(size=999)), 0.3)) < 0.3
    assert not clip_norm(np.array([1, np.nan]), 1).any() and not clip_norm(np.array([1, np.inf]), 1).any()


@pytest.mark.parametrize("parameters", [1, 5, 64, 1290])
def test_the_rotation_is_hadamards_and_is_undone(parameters):
    rng, size = np.random.default_rng(0), rotation.padded(parameters)
    values, signs = rng.normal(size=parameters), rng.choice([-1.0, 1.0], size)
    plain = linalg.hadamard(size) @ (np.pad(values, (0, size - parameters)) * signs) / math.sqrt(size)
    np.testing.assert_allclose(rotation.rotate(values, signs), plain, atol=1e-12)
    np.testing.assert_allclose(rotation.rotate_back(plain, signs, parameters), values, atol=1e-12)


@pytest.mark.parametrize("digits_each", [1, 4, 8, 9, 11, 21, 29])
def test_payloads_are_packed_at_the_stated_rate(digits_each):
    rng, modulus = np.random.default_rng(0), 3**digits_each
    for count in (1, 47, 1290):
        for residues in (rng.integers(modulus, size=count), np.full(count, modulus - 1)):
            payload = packing.pack(residues, modulus)
            np.testing.assert_array_equal(packing.unpack(payload, count, modulus), residues)
            assert (
                len(payload)
                == packing.packed_bytes(count, modulus)
                <= 1.005 * count * math.log2(modulus) / 8 + 1
            )


def test_a_short_payload_is_one_little_endian_number_in_the_modulus():
    assert packing.pack(np.array([2, 0, 1, 2, 2, 1]), 3) == int("122102", base=3).to_bytes(2, "little")


@pytest.mark.slow
@pytest.mark.parametrize("scale", [0.5, 1.5, 40.0, 2000.0])
@pytest.mark.parametrize("kind", ["discrete_gaussian", "skellam"])
def test_the_sampler_has_the_exact_distribution(kind, scale):
    sampler, wide = getattr(noise, kind)(scale), np.arange(-int(14 * scale) - 30, int(14 * scale) + 31)
    exact = (
        np.exp(-(wide**2) / (2 * scale**2))
        if kind != "skellam"
        else stats.skellam.pmf(wide, scale**2 / 2, scale**2 / 2)
    )
    exact /= exact.sum()
    # The law that the alias table itself gives, with no sampling.
    own = (
        sampler.thresholds - (np.arange(2**sampler.bits, dtype=np.uint64) << np.uint64(63 - sampler.bits))
    ) / 2**63
    table = np.zeros(len(wide))
    sides = np.column_stack([own, 2.0**-sampler.bits - own]).reshape(-1)
    np.add.at(table, sampler.values[sides > 0] - wide[0], sides[sides > 0])
    assert np.abs(table - exact).sum() < (1e-14 if kind != "skellam" else 1e-9)
    drawn = np.bincount(sampler.draw(np.random.default_rng(0), 400_000) - wide[0], minlength=len(wide))
    bins = np.minimum(np.cumsum(exact) * 20, 19).astype(int)
    expected = np.bincount(bins, exact) * 400_000
    assert stats.chisquare(np.bincount(bins, drawn)[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("variance", "shift"), [(4, 1), (30, 3), (400, 20)])
def test_the_skellam_bound_is_above_the_exact_divergence(variance, shift):
    outcomes = np.arange(-12 * variance**0.5 // 1 - 3 * shift, 12 * variance**0.5)
    orders = np.array([1.5, 2, 4])
    p, q = (stats.skellam.logpmf(outcomes - at, variance / 2, variance / 2) for at in (0, shift))
    exact = np.logaddexp.reduce(orders[:, None] * p + (1 - orders[:, None]) * q, axis=1) / (orders - 1)
    bound = SkellamNoise(variance, shift, shift).renyi(orders)
    assert (exact <= bound).all() and bound[1] < 1.6 * exact[1]


def test_each_margin_rule_covers_the_exact_tail_and_the_worst_case_any_data():
    law, failure = noise.discrete_gaussian(3.0).probabilities, 1e-6
    exact = margins.exact_extent(margins.exact_tails(9, 200, law), failure)
    tail = margins.noise_tail(3.0, 200, failure)
    assert exact == pytest.approx(stats.norm.isf(failure / 2) * math.sqrt(200 * (9 + 80 / 12)), rel=0.01)
    assert (
        exact < margins.concentration_extent(4, 200, tail, failure) < margins.worst_case_extent(4, 200, tail)
    )
    assert margins.worst_case_extent(4, 200, tail) > 800 + margins.exact_extent(
        margins.exact_tails(1, 200, law), failure
    )
