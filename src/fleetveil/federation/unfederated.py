"""The round of a baseline that sends no update. Each learner is a group, and applies the strategy itself."""

import numpy as np

from fleetveil.federation import aggregate
from fleetveil.federation.loop import Federation


class SeparateLearners(Federation):
    def run_round(self, round_: int, evaluate: bool = True) -> dict[str, float]:
        learners = {group.members[0]: group for group in self.groups}
        for client, group in learners.items():
            self.fleet.adopt(client, group.model)
        training_metrics = self.fleet.train(round_)

        updates = {client: self.fleet.update(client, group.model) for client, group in learners.items()}
        non_finite_updates = aggregate.zero_non_finite(updates)
        for client, group in learners.items():
            group.model = group.server.update(round_, group.model, updates[client][None], np.ones(1))

        test_metrics = self.fleet.evaluate(self.global_models()) if evaluate else {}
        return {**test_metrics, **training_metrics, "non_finite_updates": non_finite_updates}
