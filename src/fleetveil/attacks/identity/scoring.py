"""Collects, trains and evaluates (the identity paper's section III-B), and scores the guesses."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.attacks.attack import ATTACKS, Attack, Outline, Recording
from fleetveil.attacks.identity import classifiers, unlinked
from fleetveil.attacks.identity.adaptive import Adaptive
from fleetveil.attacks.identity.classifiers import Projection
from fleetveil.attacks.identity.unlinked import Batch
from fleetveil.errors import InputError
from fleetveil.streams import simulator_seed, stream

_ATTACKERS = ("best", "adaptive", *classifiers.NAMES)
# By attacker and whether its labels were shuffled: the hits of each vehicle's evaluated uploads.
Hits = dict[tuple[str, bool], dict[int, list[float]]]


def advantage(accuracy: float, chance: float) -> float:
    """The normalised attacker advantage, eq. 6."""
    return (accuracy - chance) / (1 - chance) if chance < 1 else 0.0


@ATTACKS.register
class Identity(Attack):
    """Names the sender of each unlinked upload, within its group, after some rounds with known senders."""

    name = "identity"
    revision = 1
    needs: ClassVar = {"single_updates": "a mechanism whose uploads the RSU can read one by one"}

    collect_rounds: int = Field(default=8, ge=2)
    """The first rounds, in which the attacker knows the senders. It is scored on the rest."""
    components: int = Field(default=50, ge=1)
    """Of the classifiers' PCA."""

    def check(self, cell: Outline) -> None:
        if cell.rounds <= self.collect_rounds:
            raise InputError(
                f"attack=identity collects {self.collect_rounds} rounds, and would have none left to attack. "
                "Lower attack.collect_rounds, or raise federation.rounds."
            )
        if cell.smallest_group < 2:
            raise InputError(
                "attack=identity needs two clients in a group. Raise federation.clients or group_size."
            )

    def run(self, target: Recording, shadows: Sequence[Recording]) -> dict[str, Any]:
        hits: Hits = defaultdict(lambda: defaultdict(list))
        groups, chosen = unlinked.members(target.view), []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="sklearn")  # Few rows a class is the point here.
            for group, members in groups.items():
                chosen.append(self._attack_group(target, group, members, hits))
        sizes = {vehicle: len(members) for members in groups.values() for vehicle in members}
        chances = [1 / sizes[vehicle] for vehicle, own in hits["best", False].items() for _ in own]
        chance = float(np.mean(chances or [1 / size for size in sizes.values()]))

        def accuracy(name: str, shuffled: bool) -> float:
            return float(np.mean([*chain(*hits[name, shuffled].values())] or chance))

        attackers = {
            name: {
                "accuracy": accuracy(name, False),
                "shuffled_accuracy": accuracy(name, True),
                "advantage": advantage(accuracy(name, False), chance),
                "accuracy_by_vehicle": [float(np.mean(own)) for own in hits[name, False].values()]
                or [chance],
            }
            for name in _ATTACKERS
        }
        best = attackers["best"]
        return {
            **{key: best[key] for key in ("accuracy", "shuffled_accuracy", "advantage")},
            "privacy_score": 1 - accuracy("best", False),
            "chance": chance,
            "uploads_observed": len(chances),
            "chosen": chosen,
            "attackers": attackers,
        }

    def _attack_group(self, target: Recording, group: int, members: Sequence[int], hits: Hits) -> str | None:
        rounds: Iterator[Batch] = unlinked.batches(target.view, group, self.collect_rounds, target.seed)
        collected = []
        for batch in rounds:
            if batch.round > self.collect_rounds:
                rounds = chain([batch], rounds)
                break
            collected += [(batch.updates, batch.senders)] * bool(len(batch.senders))
        rng = stream(target.seed, "identity attack", group)
        trained = (
            _Trained(collected, len(members), target.view.blocks, self.components, rng) if collected else None
        )
        collected.clear()
        for batch in rounds:
            # The attackers get the updates, and nothing else of the batch.
            guesses = trained(batch.updates) if trained and len(batch.senders) else {}
            for key in ((name, shuffled) for name in _ATTACKERS for shuffled in (False, True)):
                right = (
                    guesses[key] == batch.senders
                    if guesses
                    else np.full(len(batch.senders), 1 / len(members))
                )
                for place, hit in [
                    *zip(batch.senders, right, strict=True),
                    *((p, 1 / len(members)) for p in batch.blank),
                ]:
                    hits[key][members[place]].append(float(hit))
        return trained.chosen if trained else None


def _relabelled(senders: np.ndarray, clients: int, rng: np.random.Generator) -> np.ndarray:
    """Among all members, so that even a round with one upload is shuffled."""
    return np.asarray(rng.permutation(np.r_[senders, np.setdiff1d(range(clients), senders)])[: len(senders)])


class _Trained:
    """Every attacker, once on the collected labels and once on labels shuffled within each round."""

    def __init__(
        self,
        collected: Sequence[tuple[np.ndarray, np.ndarray]],
        clients: int,
        blocks: Sequence[int],
        components: int,
        rng: np.random.Generator,
    ) -> None:
        seed, updates = simulator_seed(rng), np.concatenate([rows for rows, _ in collected])
        # The best classifier is the best on the last quarter of the collected rounds.
        early = sum(len(rows) for rows, _ in collected[: -max(len(collected) // 4, 1)]) or len(updates)
        rehearsal = Projection(updates[:early], components)(updates)
        self._project = Projection(updates, components)
        features = self._project(updates)
        self._classifiers: dict[tuple[str, bool], Callable[[np.ndarray], np.ndarray]] = {}
        self._adaptive = {}
        for shuffled in (True, False):
            told = [
                (rows, _relabelled(senders, clients, rng) if shuffled else senders)
                for rows, senders in collected
            ]
            labels, scores = np.concatenate([senders for _, senders in told]), {}
            for name in classifiers.NAMES:
                self._classifiers[name, shuffled] = classifiers.fit(name, features, labels, seed)
                guessed = classifiers.fit(name, rehearsal[:early], labels[:early], seed)(rehearsal)
                scores[name] = np.sum(guessed[early:] == labels[early:])
            self.chosen = max(("logistic", "forest", "mlp", "majority", "random"), key=scores.__getitem__)
            self._classifiers["best", shuffled] = self._classifiers[self.chosen, shuffled]
            self._adaptive["adaptive", shuffled] = Adaptive(clients, blocks, told)

    def __call__(self, updates: np.ndarray) -> dict[tuple[str, bool], np.ndarray]:
        features = self._project(updates)
        guesses = {key: classifier(features) for key, classifier in self._classifiers.items()}
        return guesses | {key: attacker(updates) for key, attacker in self._adaptive.items()}
