"""An empirical lower bound on ε for one parameter, from the real encoder.

Every parameter of an upload gets the same input, so each is one trial; or, where the mechanism couples the
parameters, each trial is an upload of a single one. One half of the trials chooses a set of outcomes S
that tells the two worst inputs apart. The other half estimates its two probabilities, and
P(S) ≤ e^ε·Q(S) + δ, with Clopper–Pearson limits on both, gives the bound.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from fleetveil.crypto.keys import KemKeys
from fleetveil.privacy.accounting import round_up
from fleetveil.privacy.protocol import EVERYONE, RSU, LocalMechanism, Party, Public
from fleetveil.registry import Settings
from fleetveil.streams import stream

VIEWS = {
    "lone": "one output alone",
    "pair": "that output and its known partner's",
    "peer": "that output and the shared value, as a group member knows it",
    "rsu": "that output and all others of the group",
}
_BATCH = 25_000
_BINS = 64
_SINGLE_TRIALS_SHARE = 0.02  # A call of the encoder for each trial costs far more.
_FLEET_TRIALS_SHARE = 0.1  # A trial with the whole fleet costs that of many pairs.


class AuditSettings(Settings):
    trials: int = Field(default=500_000, ge=0)
    """Outputs counted for each input; the RSU's view and `clip_noise` take fewer. 0 leaves the audit out."""
    confidence: float = Field(default=0.999, gt=0.5, lt=1)
    """With which each lower bound holds."""


def audit(mechanism: LocalMechanism, clients: int, settings: AuditSettings, seed: int = 0) -> dict[str, Any]:
    """The content of `audit.json`. The mechanism must be calibrated."""
    members = mechanism.by_exposure(range(max(clients, 2)))
    claim = mechanism.claim(Public(0, tuple(members), parameters=1, rounds=1))
    proven = {
        "lone": claim.eps_parameter,
        "pair": claim.eps_pair,
        "peer": claim.eps_peer,
        "rsu": claim.eps_pair,
    }
    low, high = mechanism.worst_inputs()
    # Others at an end make a partner's bit tell most. Centred, their bits cancel, and the count tells.
    pair = _Group(mechanism, members[:2], seed)
    trials = settings.trials if mechanism.coordinatewise else int(settings.trials * _SINGLE_TRIALS_SHARE)
    fleet_trials = int(trials * (_FLEET_TRIALS_SHARE if mechanism.coordinatewise else 1 / len(members)))
    level = settings.confidence, claim.delta_parameter
    found = pair.bounds(("lone", "pair", "peer"), [high], trials, *level)
    fleet = _Group(mechanism, members, seed)
    if mechanism.prompt():  # The RSU says who takes part, so it may also name just these two.
        level = (1 + settings.confidence) / 2, claim.delta_parameter
        found |= pair.bounds(("rsu",), [high], trials, *level)
    of_all = fleet.bounds(("rsu",), [high, (low + high) / 2], fleet_trials, *level)
    found["rsu"] = max(found.get("rsu", 0.0), of_all["rsu"])
    return {
        "eps_audit": found["lone"],
        "eps_parameter": round_up(claim.eps_parameter),
        "unit": "parameter",
        "delta": claim.delta_parameter,
        "confidence": settings.confidence,
        "trials": trials,
        "violated": any(found[view] > proven[view] for view in VIEWS),
        "views": {
            view: {"observer": observer, "lower": found[view], "proven": round_up(proven[view])}
            for view, observer in VIEWS.items()
        },
    }


class _Group:
    """Clients who have run the mechanism's real set-up among themselves. The first is the target."""

    def __init__(self, mechanism: LocalMechanism, members: Sequence[int], seed: int) -> None:
        self._mechanism, self._rounds = mechanism, itertools.count(1)
        self._batch = _BATCH if mechanism.coordinatewise else 1
        kem = {member: KemKeys.generate() for member in members}
        public = Public(
            0, tuple(members), self._batch, 1, {member: keys.public for member, keys in kem.items()}
        )
        parties = {
            me: Party(me, public, stream(seed, "audit", len(members), me), kem=kem[me]) for me in members
        }
        for phase in mechanism.setup_phases():
            for sender, letters in [(me, phase.send(party)) for me, party in parties.items()]:
                for to, payload in letters.items():
                    for recipient in set(members) - {sender} if to == EVERYONE else [to]:
                        phase.receive(parties[recipient], sender, payload)
                        parties[recipient].inbox.setdefault(phase.name, {})[sender] = payload
        if prompt := mechanism.prompt():
            letter = prompt.send(Party(RSU, public, stream(seed, "audit"), reached=public.members))
            for party in parties.values():
                party.inbox[prompt.name] = {RSU: letter}
        self._parties = list(parties.values())
        self._states = [dict(party.state) for party in self._parties]

    def bounds(
        self, views: Sequence[str], others: Sequence[float], trials: int, confidence: float, delta: float
    ) -> dict[str, float]:
        """For each view, the best bound over the others' inputs, which share the chance of error."""
        found = dict.fromkeys(views, 0.0)
        for other in others:
            low, high = (self._observe(mine, other, 2 * trials) for mine in self._mechanism.worst_inputs())
            for view in views:
                bound = lower_bound(low[view], high[view], (1 - confidence) / len(others), delta)
                found[view] = max(found[view], math.floor(bound * 1e6) / 1e6)
        return found

    def _observe(self, mine: float, others: float, trials: int) -> dict[str, np.ndarray]:
        """What each observer sees: a column for each trial."""
        mechanism, (target, peer, *_) = self._mechanism, self._parties
        seen = defaultdict(list)
        for round_ in itertools.islice(self._rounds, math.ceil(max(trials, 2) / self._batch)):
            outputs = []
            for party, state in zip(self._parties, self._states, strict=True):
                # A mechanism may carry an earlier input over, and both inputs must meet the same state.
                party.round, party.state, party.scratch = round_, dict(state), {}
                update = np.full(self._batch, mine if party is target else others, dtype=np.float32)
                outputs.append(mechanism.reconstruct(party.public, mechanism.encode(party, update)))
            shared = mechanism.known_to_peer(peer, target.me)
            seen["own"].append(outputs[0])
            seen["rest"].append(np.array(outputs[1:], dtype=np.float64).sum(axis=0))
            seen["shared"].append(np.zeros(self._batch) if shared is None else np.nan_to_num(shared, nan=-1))
        own, rest, shared = (
            np.concatenate(seen[name])[: max(trials, 2)] for name in ("own", "rest", "shared")
        )
        beside_others = np.stack([own, rest])
        return {
            "lone": own[None],
            "pair": beside_others,
            "peer": np.stack([own, shared]),
            "rsu": beside_others,
        }


def lower_bound(one: np.ndarray, other: np.ndarray, error: float, delta: float) -> float:
    """Below the true ε with probability 1 − `error`. The arguments are (features, trials) for two inputs."""
    half = one.shape[1] // 2
    cells = np.zeros((2, one.shape[1]), dtype=int)
    for feature in zip(one, other, strict=True):
        edges = _edges(np.concatenate([values[: min(half, 50_000)] for values in feature]))
        cells = cells * (len(edges) + 1) + np.searchsorted(edges, np.stack(feature))
    choosing, counting = (
        np.stack([np.bincount(row, minlength=cells.max() + 1) for row in part])
        for part in (cells[:, :half], cells[:, half : 2 * half])
    )
    candidates = []
    for likelier, rarer in [(0, 1), (1, 0)]:
        order = np.argsort((choosing[rarer] + 5) / (choosing[likelier] + 5), kind="stable")
        hits = np.cumsum(choosing[:, order], axis=1)
        # A stricter level here keeps a lucky small set from being chosen.
        promise = _epsilon(hits[likelier], hits[rarer], half, error**2, delta)
        candidates.append((promise.max(), likelier, order[: promise.argmax() + 1]))
    _, likelier, chosen = max(candidates, key=lambda candidate: candidate[0])
    hits = counting[:, chosen].sum(axis=1)
    return max(float(_epsilon(hits[likelier], hits[1 - likelier], half, error, delta)), 0.0)


def _edges(values: np.ndarray) -> np.ndarray:
    """Keeps few distinct values apart, and cuts many into bins of equal mass."""
    distinct = np.unique(values)
    if len(distinct) <= _BINS:
        return np.asarray((distinct[1:] + distinct[:-1]) / 2)
    return np.unique(np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1]))


def _epsilon(many: np.ndarray, few: np.ndarray, trials: int, error: float, delta: float) -> np.ndarray:
    from scipy.special import betaincinv

    at_least = np.where(many > 0, betaincinv(np.maximum(many, 1), trials - many + 1, error / 2), 0)
    at_most = np.where(few < trials, betaincinv(few + 1, np.maximum(trials - few, 1), 1 - error / 2), 1)
    return np.asarray(np.log(np.maximum(at_least - delta, 1e-300) / at_most))
