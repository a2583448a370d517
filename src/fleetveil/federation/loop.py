"""The round loop (CPQ Algorithm 2), for any task, mechanism and link."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fleetveil.errors import RunError
from fleetveil.federation.group import Group
from fleetveil.federation.post import Exchange, Letter, Post
from fleetveil.federation.strategies import server_update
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

    def run_round(self, round_: int) -> dict[str, float]:
        for group in self.groups:
            group.begin_round(round_)
        verified = self._send_models(round_)
        training = self.fleet.train(round_)
        updates = {client: self.fleet.models[client] - model for client, model in verified.items()}
        non_finite = _zero_non_finite(updates)
        for number, phase in enumerate(self.mechanism.round_phases(), start=1):
            self._run_phase(round_, number, phase, updates, taking_part=verified)
        aggregated, errors = 0, []
        for group in self.groups:
            if estimate := self.mechanism.decode(group.rsu):
                group.model = server_update(group.strategy, round_, group.model, estimate.updates)
                aggregated += len(estimate.senders)
                errors.append(self._aggregation_error(estimate, updates))
        return {
            **self.evaluate(),
            **training,
            "downlink_reach": len(verified) / len(self.fleet.models),
            "updates": aggregated,
            "non_finite_updates": non_finite,
            "aggregation_mse": float(np.mean(errors or np.nan)),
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

    def evaluate(self) -> dict[str, float]:
        models = {member: group.model for group in self.groups for member in group.members}
        return self.fleet.evaluate([models[client] for client in sorted(models)])

    def _send_models(self, round_: int) -> dict[int, np.ndarray]:
        """Returns the global model as each client who verified it holds it."""
        verified = {}

        def accept(letter: Letter) -> None:
            verified[letter.recipient] = np.frombuffer(letter.payload, dtype="<f4")
            self.fleet.adopt(letter.recipient, verified[letter.recipient])

        audience = {group.number: group.members for group in self.groups}
        letters = [Letter(g.number, RSU, EVERYONE, g.model.astype("<f4").tobytes()) for g in self.groups]
        self.post.exchange(Exchange(round_, 0, MODEL_PHASE, audience, accept), letters)
        return verified

    def _run_phase(
        self,
        round_: int,
        number: int,
        phase: Phase | Upload,
        updates: Updates,
        taking_part: Collection[int],
        drives: int = 1,
    ) -> set[int]:
        audience = {g.number: [member for member in g.members if member in taking_part] for g in self.groups}

        def letters() -> Iterator[Letter]:
            for group in self.groups:
                from_rsu = isinstance(phase, Phase) and phase.from_rsu
                for sender in [RSU] if from_rsu else audience[group.number]:
                    party = group.parties[sender]
                    if isinstance(phase, Upload):
                        yield Letter(group.number, sender, RSU, phase.encode(party, updates[sender]))
                    else:
                        yield from (Letter(group.number, sender, *sent) for sent in phase.send(party).items())

        def accept(letter: Letter) -> None:
            party = self.groups[letter.group].parties[letter.recipient]
            phase.receive(party, letter.sender, letter.payload)
            party.inbox.setdefault(phase.name, {})[letter.sender] = letter.payload

        return self.post.exchange(Exchange(round_, number, phase.name, audience, accept, drives), letters())

    def _aggregation_error(self, estimate: Estimate, updates: Updates) -> float:
        """Against the mean of the clipped updates, so clipping is not counted (CPQ section 7.2)."""
        exact = np.zeros(estimate.updates.shape[1])
        for sender in estimate.senders:
            exact += self.mechanism.bound(updates[sender])
        decoded = estimate.updates.mean(axis=0, dtype=np.float64)
        return float(np.mean((decoded - exact / len(estimate.senders)) ** 2))


def _zero_non_finite(updates: Updates) -> int:
    """NaN survives clipping and would void every ε."""
    broken = [update for update in updates.values() if not np.isfinite(update).all()]
    for update in broken:
        update[:] = 0
    return len(broken)
