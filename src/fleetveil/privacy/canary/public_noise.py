"""The test for an encoder with no private randomness, whose noise the RSU can compute and subtract.

Noise from the public seed and the round looks random over trials, so no count of outcomes finds it.
"""

import math
from dataclasses import replace

import numpy as np

from fleetveil.privacy.accounting import round_up
from fleetveil.privacy.audit import clients_after_set_up, members_by_exposure
from fleetveil.privacy.canary import updates
from fleetveil.privacy.canary.findings import Finding, Promise, deltas_of, event_promises, stated_promises
from fleetveil.privacy.events import Claim
from fleetveil.privacy.protocol import LocalMechanism, Public

_TRIES = 32  # Even a payload of one fair bit is the same in all of them only once in two billion audits.


def public_noise_findings(mechanism: LocalMechanism, group: Public, seed: int) -> list[Finding]:
    """Return a violation if the payload follows from the update and public facts alone, and else nothing.

    Two updates with different payloads are then told apart for certain, so no ε is finite at any δ below 1.
    """
    members = members_by_exposure(mechanism, len(group.members))
    if mechanism.setup_phases():
        members = members[:2]  # Shared randomness costs time for each member, and only one is observed.
    public = replace(group, members=tuple(members))
    payloads = _payloads_without_private_draws(mechanism, public, seed)
    if payloads is None or len(set(payloads)) == 1:  # A payload that ignores the update reveals nothing.
        return []
    for try_ in range(1, _TRIES):
        if _payloads_without_private_draws(mechanism, public, seed + try_) != payloads:
            return []
    promises = _promises(mechanism.claim(public))
    if not promises:
        return []
    return [
        Finding(
            unit="upload",
            observed="one whole upload and the public seed",
            parameters=public.parameters,
            clients=len(members),
            trials=_TRIES,
            test="its payload never depends on client.rng, so the RSU can subtract any noise",
            lower=math.inf,
            proven=round_up(promises[0].epsilon),
            bound=promises[0].bound,
            delta=promises[0].delta,
            violated=True,
        )
    ]


def _payloads_without_private_draws(
    mechanism: LocalMechanism, public: Public, seed: int
) -> list[bytes] | None:
    """Return the first round's payload for each of three updates, or None if the encoder uses `client.rng`.

    Set-up runs anew with the private streams of this seed, so a secret that it agrees differs each time.
    """
    client = clients_after_set_up(mechanism, public, seed, "public noise")[0]
    client.round = 1
    state_after_set_up = dict(client.state)
    rng_before = client.rng.bit_generator.state
    canary = updates.opposite(public.parameters, *mechanism.worst_inputs())
    payloads = []
    for update in (canary.one, canary.other, np.zeros(public.parameters)):
        client.state = dict(state_after_set_up)
        client.scratch = {}
        payloads.append(mechanism.encode_checked(client, update.astype(np.float32)))
        # At a large ε a sound encoder's draws may never change its payload, and it must not be accused.
        if client.rng.bit_generator.state != rng_before:
            return None
    return payloads


def _promises(claim: Claim) -> list[Promise]:
    """Return the claim's finite bounds at its own δ, starting with those on an upload."""
    events = {"eps_upload": claim.upload, "eps_upload_peer": claim.upload_to_peer}
    stated = {"eps_parameter": claim.eps_parameter, "eps_pair": claim.eps_pair, "eps_peer": claim.eps_peer}
    return event_promises(events, deltas_of(claim)[:1]) + stated_promises(stated, claim.delta_parameter)
