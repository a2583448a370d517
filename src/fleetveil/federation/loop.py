"""The round loop (CPQ Algorithm 2), for any task, mechanism and link."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from fleetveil.errors import RunError
from fleetveil.federation.group import Group
from fleetveil.federation.post import Exchange, Letter, Post
from fleetveil.privacy.protocol import EVERYONE, RSU, Estimate, Mechanism, Phase, Upload
from fleetveil.tasks.task import Fleet

MODEL_PHASE = "model"
Updates = Mapping[int, np.ndarray]  # By client.


@dataclass
class Federation:
    fleet: Fleet
    mechanism: Mechanism
    post: Post
    groups: list[Group]
    fraction: float = 1.0  # Of each group, that is invited to a round.
    drives: int = 1  # That each phase of a round may take.
    estimates: dict[int, Estimate] = field(default_factory=dict)  # The last round's, by group.

    def run_round(self, round_: int, evaluate: bool = True) -> dict[str, float]:
        for group in self.groups:
            group.begin_round(round_)
        invited = {group.number: group.invite(round_, self.fraction) for group in self.groups}
        verified = self._send_models(round_, invited)
        training = self.fleet.train(round_)
        updates = {client: self.fleet.models[client] - model for client, model in verified.items()}
        non_finite = _zero_non_finite(updates)
        for number, phase in enumerate(self.mechanism.round_phases(), start=1):
            self._run_phase(round_, number, phase, updates, verified, self.drives)
        self.estimates = {g.number: found for g in self.groups if (found := self.mechanism.decode(g.rsu))}
        for number, estimate in self.estimates.items():
            group = self.groups[number]
            group.model = group.server.update(round_, group.model, estimate.updates, self._weights(estimate))
        return {
            **(self.fleet.evaluate(self.global_models()) if evaluate else {}),
            **training,
            "downlink_reach": len(verified) / sum(map(len, invited.values())),
            "non_finite_updates": non_finite,
            **self._measure(updates),
        }

    def set_up(self, drives: int) -> None:
        clients = range(len(self.fleet.models))
        for number, phase in enumerate(self.mechanism.setup_phases(), start=1):
            if unreached := self._run_phase(0, number, phase, {}, clients, drives):
                raise RunError(
                    f"The set-up of mechanism={self.mechanism.name} could not finish: in {drives} drives its "
                    f"{phase.name} phase never reached vehicles {', '.join(map(str, sorted(unreached)))}. "
                    "Move scenario.rsus nearer to their routes, or raise federation.setup_drives."
                )

    def global_models(self) -> list[np.ndarray]:
        """Each client's group's."""
        models: dict[int, np.ndarray] = {}
        for group in self.groups:
            models |= dict.fromkeys(group.members, group.published())
        return [models[client] for client in sorted(models)]

    def _send_models(self, round_: int, invited: Mapping[int, Collection[int]]) -> dict[int, np.ndarray]:
        """Returns the global model as each client who verified it holds it."""
        verified = {}
        decoded = cache(lambda group, payload: self.groups[group].decoded(payload))  # All decode alike.

        def accept(letter: Letter) -> None:
            verified[letter.recipient] = decoded(letter.group, letter.payload)
            self.fleet.adopt(letter.recipient, verified[letter.recipient])

        exchange = Exchange(round_, 0, MODEL_PHASE, invited, accept, self.drives)
        self.post.exchange(
            exchange, [Letter(g.number, RSU, EVERYONE, g.model_payload()) for g in self.groups]
        )
        for group in self.groups:
            group.rsu.reached = tuple(member for member in group.members if member in exchange.acknowledged)
        return verified

    def _run_phase(
        self,
        round_: int,
        number: int,
        phase: Phase | Upload,
        updates: Updates,
        taking_part: Collection[int],
        drives: int,
    ) -> set[int]:
        audience = {g.number: dict.fromkeys(m for m in g.members if m in taking_part) for g in self.groups}
        prompt = phase.prompt if isinstance(phase, Upload) else None

        def letters() -> Iterator[Letter]:
            for group in self.groups:
                if prompt:
                    # A drive takes all its messages at once. The post holds an upload back until its sender
                    # has verified these very bytes.
                    yield (asking := Letter(group.number, RSU, EVERYONE, prompt.send(group.rsu)))
                    for client in audience[group.number]:
                        group.parties[client].inbox[prompt.name] = {RSU: asking.payload}
                senders = {"clients": audience[group.number], "rsu": [RSU], "trustees": group.trustees}
                for sender in senders[phase.by]:
                    party = group.parties[sender]
                    if isinstance(phase, Phase):
                        yield from (Letter(group.number, sender, *sent) for sent in phase.send(party).items())
                    elif (payload := phase.encode(party, updates[sender])) is not None:
                        yield Letter(group.number, sender, RSU, payload)

        def accept(letter: Letter) -> None:
            if prompt and letter.sender == RSU:
                return
            party = self.groups[letter.group].parties[letter.recipient]
            phase.receive(party, letter.sender, letter.payload)
            party.inbox.setdefault(phase.name, {})[letter.sender] = letter.payload

        exchange = Exchange(
            round_, number, phase.name, audience, accept, drives, prompt.name if prompt else None
        )
        return self.post.exchange(exchange, letters())

    def _weights(self, estimate: Estimate) -> np.ndarray:
        """Of the estimate's rows. A secure sum is one row, in which every client counts alike."""
        if self.fleet.weights is None or "single_updates" not in self.mechanism.offers:
            return np.ones(len(estimate.updates))
        return np.asarray(self.fleet.weights[list(estimate.senders)], dtype=float)

    def _measure(self, updates: Updates) -> dict[str, float]:
        errors = [self._aggregation_error(estimate, updates) for estimate in self.estimates.values()]
        own = [self.mechanism.measure(group.rsu, group.clients) for group in self.groups]
        return {
            "updates": sum(len(estimate.senders) for estimate in self.estimates.values()),
            "released": len(self.estimates) / len(self.groups),
            "aggregation_mse": float(np.mean(errors or np.nan)),
            **{name: float(np.mean([figures[name] for figures in own])) for name in own[0]},
        }

    def _aggregation_error(self, estimate: Estimate, updates: Updates) -> float:
        """Against the mean of the clipped updates, so clipping is not counted (CPQ section 7.2)."""
        weights, error = self._weights(estimate), np.zeros(estimate.updates.shape[1])
        if len(estimate.updates) < len(estimate.senders):
            exact = sum(self.mechanism.bound(updates[sender]) for sender in estimate.senders)
            return float(np.mean((estimate.updates[0] - exact / len(estimate.senders)) ** 2))
        for sender, row, weight in zip(estimate.senders, estimate.updates, weights, strict=True):
            own = row - self.mechanism.bound(updates[sender])
            error += own if weight == 1 else weight * own
        return float(np.mean((error / weights.sum()) ** 2))


def _zero_non_finite(updates: Updates) -> int:
    """NaN survives clipping and would void every ε."""
    broken = [update for update in updates.values() if not np.isfinite(update).all()]
    for update in broken:
        update[:] = 0
    return len(broken)
