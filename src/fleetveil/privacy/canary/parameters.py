"""Holds each view of the audit of one parameter against every proven bound that covers that view."""

import math
from functools import partial

from fleetveil.privacy.audit import Audit, members_by_exposure
from fleetveil.privacy.canary.findings import Finding, Setting, event_promises, judge, stated_promises
from fleetveil.privacy.protocol import LocalMechanism, Public

# An observer's bound also covers whoever sees less, and an upload's bound covers each of its parameters.
_STATED_BOUNDS = {
    "lone": ("eps_parameter", "eps_pair", "eps_peer"),
    "pair": ("eps_pair",),
    "peer": ("eps_peer",),
    "rsu": ("eps_pair",),
}


def parameter_findings(mechanism: LocalMechanism, clients: int, measured: Audit) -> list[Finding]:
    """Return a finding for each view that some bound covers."""
    everyone = members_by_exposure(mechanism, clients)
    claim = mechanism.claim(Public(0, tuple(everyone), parameters=1, rounds=1))
    deltas = [claim.delta_parameter]
    if claim.delta is not None and claim.delta != claim.delta_parameter:
        deltas.append(claim.delta)

    findings = []
    for name, view in measured["views"].items():
        # Only the RSU's view was measured on the whole group. The RSU of a pair knows who is paired.
        members = everyone if name == "rsu" else everyone[:2]
        of_members = mechanism.claim(Public(0, tuple(members), parameters=1, rounds=1))
        events = {"eps_upload": of_members.upload, "eps_upload_peer": of_members.upload_to_peer}
        if name == "peer":
            del events["eps_upload"]
        stated = {bound: getattr(claim, bound) for bound in _STATED_BOUNDS[name]}
        promises = stated_promises(stated, claim.delta_parameter)
        if claim.delta is not None:
            promises += event_promises(events, deltas)
        if promises:
            setting = Setting("parameter", view["observer"], 1, len(members), measured["trials"])
            lower_at = partial(_lower_at, measured, view["lower"])
            findings.append(judge("the ends of the interval", setting, lower_at, promises))
    return findings


def _lower_at(measured: Audit, lower: float, delta: float) -> float:
    """Return what a lower bound that was measured at the audit's δ implies at another.

    Let P and Q be the chances of the audit's set of outcomes under the two inputs, and δ₀ the audit's δ.
    The bound says that P − δ₀ ≥ e^ε·Q, with P at its lower confidence limit and Q at its upper one.
    So (P − δ)/Q ≥ e^ε − (δ − δ₀)/Q, and Q's limit is at least that of a set that no trial hit.
    """
    if delta <= measured["delta"]:
        return lower
    error = 1 - measured["confidence"]
    upper_limit_with_no_hits = -math.expm1(math.log(error / 2) / max(measured["trials"], 1))
    ratio = math.exp(lower) - (delta - measured["delta"]) / upper_limit_with_no_hits
    return math.log(max(ratio, 1.0))
