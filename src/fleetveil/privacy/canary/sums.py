"""Tests of secure sums: what the RSU learns when only as many clients survive as a release needs.

The masks and pads are taken as perfect, so the RSU sees each stage's sum within its modulus. It knows the
others' inputs, the dithers and the colluders' noise, which leaves the sum over the honest survivors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fleetveil.errors import InputError
from fleetveil.privacy.canary import scores, updates
from fleetveil.privacy.canary.findings import ScoredTest, Setting, deltas_of, event_promises
from fleetveil.privacy.canary.updates import Canary
from fleetveil.privacy.protocol import Party, Public
from fleetveil.privacy.secure import digits
from fleetveil.privacy.secure.distributed import Distributed
from fleetveil.streams import stream

_PARAMETERS = 8
_SMALL_GROUP = 3
_LARGE_GROUP = 64
_CLEAR_EPSILON = 6.0  # Under a smaller budget, the trials cannot tell the noise from somewhat too little.

CanaryMaker = Callable[[int, float, float], Canary]


def small_group_tests(mechanism: Distributed, group: Public, trials: int, seed: int) -> list[ScoredTest]:
    """Return the tests of a small group that spends its budget in one round, where a sum tells most."""
    remark = ""
    if mechanism.epsilon < _CLEAR_EPSILON:
        mechanism = mechanism.with_fields({"epsilon": _CLEAR_EPSILON})
        remark = ", at a larger budget"
    public = _design(mechanism, replace(group, rounds=1), _SMALL_GROUP)
    return list(_tests(mechanism, public, [updates.opposite, updates.spike], trials, seed, remark))


def large_group_tests(mechanism: Distributed, group: Public, trials: int, seed: int) -> list[ScoredTest]:
    """Return the tests of the real group and rounds, which find noise that is wrongly shared out."""
    public = _design(mechanism, group, _LARGE_GROUP)
    return list(_tests(mechanism, public, [updates.spike], trials // 2, seed))


def _design(mechanism: Distributed, group: Public, clients: int) -> Public:
    """Return a group with a small model, and with so many clients or as many more as the mechanism needs."""
    public = replace(group, parameters=min(group.parameters, _PARAMETERS))
    while clients < len(group.members):
        smaller = replace(public, members=group.members[:clients])
        try:
            mechanism.check(smaller)
        except InputError:
            clients += max(clients // 2, 1)
        else:
            return smaller
    return public


def _tests(
    mechanism: Distributed,
    public: Public,
    makers: Sequence[CanaryMaker],
    encodings: int,
    seed: int,
    remark: str = "",
) -> Iterator[ScoredTest]:
    """Yield a score for each canary and observer, from about so many calls of the encoder."""
    mechanism = mechanism.with_counted_cryptography()  # Its vectors have no pads.
    claim = mechanism.claim(public)
    scheme = mechanism.scheme(public)
    # Each other honest client encodes once, and the target encodes both inputs of each canary.
    encodings_per_trial = scheme.honest - 1 + 2 * len(makers)
    trials = max(encodings // encodings_per_trial, scores.LEAST_TRIALS)

    def vectors(member: int, update: np.ndarray, canary: int = 0, side: int = 0) -> np.ndarray:
        # The round is fixed, and with it the public dither and rotation. A claim holds for each.
        client = Party(member, public, stream(seed, "canary", member, canary, side), round=1)
        return np.array([mechanism.vector_to_sum(client, update.astype(np.float32)) for _ in range(trials)])

    # Each confidence limit concerns one input, so all inputs may meet the same draws of the others.
    target, peer, *rest = public.members[: scheme.honest]
    no_update = np.zeros(public.parameters)
    beyond_peer = sum(vectors(member, no_update) for member in rest)
    others = beyond_peer + vectors(peer, no_update)

    opened = mechanism.stages_opened()
    observers = [("the released sum", others, opened, "eps_upload", claim.upload)]
    if not mechanism.colluders:  # Otherwise a peer is one of the colluders.
        observed = "that sum without a peer's own noise"
        observers.append((observed, beyond_peer, opened, "eps_upload_peer", claim.upload_to_peer))
    if opened < len(scheme.stages):
        every_stage = claim.variants["all_stages"].upload
        observed = "the sum with every stage released"
        observers.append((observed, others, len(scheme.stages), "eps_run_all_stages", every_stage))

    for number, make in enumerate(makers):
        # The inputs lie beyond the ball, so that the clipping is audited too.
        canary = make(public.parameters, -10 * mechanism.clip, 10 * mechanism.clip)
        own = np.stack([vectors(target, canary.one, number, 0), vectors(target, canary.other, number, 1)])
        for observed, added, stages, bound, event in observers:
            promises = event_promises({bound: event}, deltas_of(claim))
            if promises:
                sums = digits.centred(own + added, scheme.aggregation.moduli_column)[:, :, :stages]
                setting = Setting("sum", observed + remark, public.parameters, len(public.members), trials)
                score = scores.learnt(sums.reshape(2, trials, -1))
                yield ScoredTest(f"{canary.name}, by a learnt projection", setting, score, promises)
