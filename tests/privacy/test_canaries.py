"""The audit refutes each kind of false claim, and leaves sound mechanisms alone."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from fleetveil.cli import main
from fleetveil.privacy.audit import AuditSettings, audit
from fleetveil.privacy.canary.public_noise import public_noise_findings
from fleetveil.privacy.canary.scores import Separation
from fleetveil.privacy.canary.verdict import verdict
from fleetveil.privacy.events import Claim
from fleetveil.privacy.mechanisms.additive import Gaussian
from fleetveil.privacy.mechanisms.clip_noise import ClipNoise
from fleetveil.privacy.mechanisms.ddg import Ddg
from fleetveil.privacy.mechanisms.psa import Psa
from fleetveil.privacy.mechanisms.skellam import Skellam
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Public
from fleetveil.privacy.secure import encoding

GROUP = Public(0, tuple(range(6)), parameters=300, rounds=2)
SIGMA = 7.47  # It gives an upload of `clip_noise` ε = 1 at δ = 1e-5.


def judged(mechanism, trials=2000, group=GROUP):
    settings = AuditSettings(trials=trials)
    is_local = isinstance(mechanism, LocalMechanism)
    of_parameter = audit(mechanism, len(group.members), settings) if is_local else None
    return verdict(mechanism, group, settings, of_parameter)


def violations(mechanism, trials=2000, group=GROUP):
    return [finding for finding in judged(mechanism, trials, group)["findings"] if finding["violated"]]


def as_payload(values):
    return values.astype("<f4").tobytes()


class Noiseless(ClipNoise):
    """It states no bound on one parameter, so only its bound on an upload can be refuted."""

    def encode(self, client, update):
        return as_payload(self.bound(update))

    def claim(self, public):
        return Claim(upload=super().claim(public).upload, delta=self.delta)


class HalfTheNoise(ClipNoise):
    def encode(self, client, update):
        return as_payload(self.bound(update) + client.rng.normal(0, self.sigma / 2, len(update)))


class NoiseOfThatNorm(ClipNoise):
    def encode(self, client, update):
        deviation = self.sigma / math.sqrt(len(update))
        return as_payload(self.bound(update) + client.rng.normal(0, deviation, len(update)))


class OneDrawForAll(ClipNoise):
    def encode(self, client, update):
        return as_payload(self.bound(update) + client.rng.normal(0, self.sigma))


class ClipsEachParameter(ClipNoise):
    def bound(self, update):
        return update.clip(-self.clip, self.clip)


class LargestBeforeNoise(ClipNoise):
    kept: int = 20

    def encode(self, client, update):
        noisy = np.frombuffer(super().encode(client, update), "<f4").copy()
        noisy[np.argsort(-np.abs(update))[self.kept :]] = 0
        return as_payload(noisy)


class LargestAfterNoise(ClipNoise):
    """This one is sound, since its choice is post-processing."""

    def encode(self, client, update):
        noisy = np.frombuffer(super().encode(client, update), "<f4").copy()
        noisy[np.argsort(-np.abs(noisy))[20:]] = 0
        return as_payload(noisy)


class AppendsItsNorm(ClipNoise):
    def payload_bytes(self, parameters):
        return 4 * parameters + 4

    def encode(self, client, update):
        return super().encode(client, update) + as_payload(np.linalg.norm(update))

    def reconstruct(self, public, payload):
        return super().reconstruct(public, payload[:-4])


class ClaimsOneParameter(Gaussian):
    def claim(self, public):
        return super().claim(replace(public, parameters=1))


@pytest.mark.parametrize(
    "mechanism",
    [
        *(
            kind(sigma=SIGMA)
            for kind in (
                NoiseOfThatNorm,
                OneDrawForAll,
                ClipsEachParameter,
                LargestBeforeNoise,
                AppendsItsNorm,
            )
        ),
        ClaimsOneParameter(),
    ],
    ids=lambda mechanism: type(mechanism).__name__,
)
def test_canaries_refute_what_one_parameter_does_not_show(mechanism):
    assert not audit(mechanism, 6, AuditSettings(trials=2000))["violated"]
    assert "upload" in {finding["unit"] for finding in violations(mechanism)}


def test_a_leak_that_only_a_large_model_has_is_found():
    assert {one["parameters"] for one in violations(LargestBeforeNoise(sigma=SIGMA, kept=100))} == {300}


@pytest.mark.slow
def test_half_the_noise_on_a_clipped_norm_is_found():
    observed = {one["observed"] for one in violations(HalfTheNoise(sigma=SIGMA), trials=12_000)}
    assert "one whole upload" in observed


def test_under_a_runs_budget_half_the_noise_is_found_at_a_larger_budget():
    observed = {one["observed"] for one in violations(HalfTheNoise(sigma=10 * SIGMA), trials=4000)}
    assert "one whole upload, at a larger budget" in observed
    assert "one whole upload" not in observed


def test_one_parameter_is_held_against_the_bound_on_its_upload():
    [alone] = [
        one for one in violations(Noiseless(sigma=SIGMA), 10_000) if one["observed"] == "one output alone"
    ]
    assert (alone["bound"], alone["delta"]) == ("eps_upload", 1e-5)
    assert alone["proven"] == pytest.approx(1, abs=0.01)
    # All 200 trials of one input fall in a set that the other never hits.
    certain = 0.0005 ** (1 / 200)
    assert alone["lower"] == pytest.approx(math.log((certain - 1e-5) / (1 - certain)), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mechanism",
    [
        *(MECHANISMS[name]() for name in ("none", "lattice", "cpq", "ddg", "skellam")),
        *(MECHANISMS[name](epsilon=0.1) for name in ("laplace", "gaussian", "ldp_fl", "stratified")),
        MECHANISMS["cpq_lambda"](epsilon=0.1, pairing="roster", mixing=[0.2, 0.9]),
        ClipNoise(sigma=1.0),
        LargestAfterNoise(sigma=SIGMA),
        Psa(resolution=1, rotation=3.0, survivors=0.7, colluders=1),
    ],
    ids=lambda mechanism: type(mechanism).__name__,
)
def test_a_sound_mechanism_is_not_refuted(mechanism):
    found = judged(mechanism)
    assert (found["violated"], found["not_audited"]) == (False, [])


class NoiseFromThePublicSeed(ClipNoise):
    def encode(self, client, update):
        known_to_rsu = np.random.default_rng([client.public.seed, client.round, client.me])
        return as_payload(self.bound(update) + known_to_rsu.normal(0, self.sigma, len(update)))


class SendsOnlyWhatMoved(ClipNoise):
    def encode(self, client, update):
        return super().encode(client, update)[: 4 * np.count_nonzero(update)]


class SendsSigns(ClipNoise):
    """Its flips are so rare that no trial sees one, as in a sound mechanism with a large ε."""

    def encode(self, client, update):
        return as_payload(np.where(client.rng.random(len(update)) < 1e-12, -1, 1) * np.sign(update))


def audit_command(kind, monkeypatch):
    monkeypatch.setitem(MECHANISMS.members, "clip_noise", kind)
    size = ["audit.trials=500", "federation.clients=4", "--parameters", "10"]
    return main(["audit", "mechanism=clip_noise", f"mechanism.sigma={SIGMA}", *size])


def test_noise_that_the_rsu_can_compute_is_refuted(capsys, monkeypatch):
    assert audit_command(NoiseFromThePublicSeed, monkeypatch) == 1
    [line] = [line for line in capsys.readouterr().out.splitlines() if "BROKEN" in line]
    assert "∞" in line
    assert "never depends on client.rng" in line


@pytest.mark.parametrize("parameters", [1, 300])
def test_private_randomness_is_recognised_at_any_budget(parameters):
    names = ("laplace", "ldp_fl", "cpq", "cpq_lambda", "stratified")
    mechanisms = [MECHANISMS[name](epsilon=100) for name in names]
    mechanisms += [MECHANISMS["none"](), ClipNoise(sigma=0), SendsSigns(sigma=SIGMA)]
    for mechanism in mechanisms:
        assert public_noise_findings(mechanism, replace(GROUP, parameters=parameters), seed=0) == []


def test_a_payload_of_varying_length_is_refused_in_one_line(capsys, monkeypatch):
    assert audit_command(SendsOnlyWhatMoved, monkeypatch) == 2
    assert "as many as payload_bytes" in capsys.readouterr().err


def with_scheme(kind, change):
    """Return a secure sum whose clients encode by another scheme than the one that it claims."""

    class Changed(kind):
        def vector_to_sum(self, client, update):
            return encoding.noisy_symbols(change(self.scheme(client.public)), client, self.bound(update))

    return Changed


@pytest.mark.parametrize("kind", [Ddg, Skellam, Psa])
def test_a_secure_sum_with_too_little_noise_is_refuted(kind):
    quiet = with_scheme(kind, lambda scheme: replace(scheme, scales=[scale / 3 for scale in scheme.scales]))
    assert "eps_upload" in {finding["bound"] for finding in violations(quiet(epsilon=0.5), 4000)}


def test_a_sealed_stage_is_held_against_the_bound_with_all_stages_open():
    quiet = with_scheme(Psa, lambda scheme: replace(scheme, scales=[scheme.scales[0], 1.0]))
    assert {finding["bound"] for finding in violations(quiet(resolution=1))} == {"eps_run_all_stages"}


def test_noise_that_counts_on_every_client_is_refuted_when_few_survive():
    def shared_among_all(scheme):
        share = math.sqrt(scheme.honest / len(scheme.aggregation.graph.members))
        return replace(scheme, scales=[share * scale for scale in scheme.scales])

    mechanism = with_scheme(Ddg, shared_among_all)(survivors=0.1)
    assert violations(mechanism, group=replace(GROUP, members=tuple(range(30))))


def test_a_mechanism_that_cannot_serve_a_small_model_is_audited_on_its_own():
    class NeedsMany(ClipNoise):
        coordinatewise = True

        def encode(self, client, update):
            np.partition(update, 100)
            return super().encode(client, update)

    found = judged(NeedsMany(sigma=SIGMA))
    [sentence] = found["not_audited"]
    assert sentence.startswith("Uploads of 64 parameters were not audited")
    assert {one["parameters"] for one in found["findings"] if one["unit"] == "upload"} == {300}


def test_the_limits_hold_at_every_delta_as_often_as_they_promise():
    rng = np.random.default_rng(0)
    epsilons = np.array([0, 0.5, 1])
    true_deltas = norm.cdf(0.5 - epsilons) - np.exp(epsilons) * norm.cdf(-0.5 - epsilons)  # For a shift of 1.
    separations = [Separation.of(rng.normal([[1], [0]], size=(2, 2000)), error=0.2) for _ in range(100)]
    bounds = np.array([[one.epsilon(delta) for delta in true_deltas] for one in separations])
    assert (bounds > epsilons).any(axis=1).mean() < 0.2
    assert np.median(bounds[:, 2]) > 0.6


@pytest.mark.slow
def test_the_command_fails_for_a_refuted_upload_and_audits_a_secure_sum(capsys, monkeypatch):
    size = ["audit.trials=2000", "federation.clients=4", "--parameters", "100"]
    monkeypatch.setitem(MECHANISMS.members, "clip_noise", LargestBeforeNoise)
    assert main(["audit", "mechanism=clip_noise", f"mechanism.sigma={SIGMA}", *size]) == 1
    assert "disjoint updates" in capsys.readouterr().out

    assert main(["audit", "mechanism=ddg", *size, "--json"]) == 0
    assert {finding["unit"] for finding in json.loads(capsys.readouterr().out)["findings"]} == {"sum"}
    assert main(["audit", "mechanism=ddg", "audit.trials=0"]) == 2
