"""Hands the attackers their side knowledge, and scores their guesses against the truth."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.attacks.attack import ATTACKS, Attack, Outline, Recording
from fleetveil.attacks.origin import evidence
from fleetveil.attacks.origin.attackers import Attacker, Guesses, Lesson, Logistic, Matching, choose
from fleetveil.attacks.origin.evidence import Evidence
from fleetveil.errors import InputError
from fleetveil.streams import stream

_HORIZONS = (1, 2, 5, 10, 20, 50, 100)
_SHADOW_REGULARISATIONS = (0.01, 0.1, 1.0)
_SHADOW_SHRINKAGES = (0.03, 0.3, 3.0)

# A method is an attacker and the name of the evidence that it reads.
Methods = Mapping[str, tuple[Attacker, str]]


@ATTACKS.register
class Origin(Attack):
    """Infers each vehicle's starting edge, from one known vehicle an origin and from any shadow runs."""

    name = "origin"
    revision = 1
    needs: ClassVar = {
        "single_updates": "a mechanism whose uploads the RSU can read one by one",
        "q_network": "the routing task",
    }

    regularisation: float = Field(default=0.1, gt=0)
    """C of the known-origin attack's logistic regression."""
    selections: int = Field(default=5, ge=1)
    """Random choices of the known vehicles, over which accuracy is averaged."""
    shuffles: int = Field(default=5, ge=1)
    """Permutations of the origins for the controls."""
    shadow_seeds: list[Annotated[int, Field(ge=0)]] = []  # noqa: RUF012
    """Seeds of the runs that the attacker simulates, as `[0,1,2]`. A cell's own seed is left out."""

    def shadows(self, seed: int) -> list[int]:
        return sorted(set(self.shadow_seeds) - {seed})

    def check(self, cell: Outline) -> None:
        if not 2 <= cell.origins < cell.clients:
            raise InputError(
                "attack=origin needs two or more scenario.origins, and more federation.clients than origins. "
                "Change those, or set attack=none."
            )
        if self.shadow_seeds and len(self.shadows(cell.seed)) < 2:
            raise InputError(
                f"attack.shadow_seeds needs two seeds besides the cell's own ({cell.seed}), so that the "
                "attacker can choose its settings on one that it leaves out. Add a seed."
            )

    def run(self, target: Recording, shadows: Sequence[Recording]) -> dict[str, Any]:
        clients, runs = target.view.clients, [target, *shadows]
        seen = {"probes": [evidence.probes(run.view) for run in runs]}
        seen["centred probes"] = [one.centred() for one in seen["probes"]]
        seen["contacts"] = [evidence.contacts(run.view).centred() for run in runs]
        scorer = _Scorer(target, self.shuffles)
        with_known: Methods = {
            "known": (Logistic(self.regularisation), "probes"),
            "known_matching": (Matching(clients), "centred probes"),
            "known_contacts": (Matching(clients), "contacts"),
        }
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="sklearn")  # Few rows a class is the point here.
            attackers = {
                name: scorer.known(attacker, seen[features][0], self.selections)
                for name, (attacker, features) in with_known.items()
            }
            if shadows:
                axes = evidence.principal_axes([run.view for run in shadows])
                seen["first layer"] = [evidence.first_layer(run.view) for run in runs]
                seen["principal components"] = [evidence.components(run.view, axes) for run in runs]
                for name, methods in _shadow_methods(clients).items():
                    attackers[name] = scorer.shadowed(methods, seen, shadows)
        return {
            "accuracy": attackers["known"]["accuracy"],
            "shuffled_accuracy": attackers["known"]["shuffled_accuracy"],
            "chance": 1 / len(set(target.origins)),
            "uploads_observed": len(seen["probes"][0].vehicles),
            "attackers": attackers,
        }


def _shadow_methods(clients: int) -> dict[str, Methods]:
    def logistic(*feature_sets: str) -> Methods:
        return {
            f"{features}, C={c:g}, {'averaged' if average else 'summed'}": (Logistic(c, average), features)
            for features in feature_sets
            for c in _SHADOW_REGULARISATIONS
            for average in (False, True)
        }

    def matching(features: str) -> Methods:
        return {f"matching, shrinkage {s:g}": (Matching(clients, s), features) for s in _SHADOW_SHRINKAGES}

    return {
        "shadow": logistic("probes", "first layer", "principal components"),
        "shadow_matching": matching("centred probes"),
        "shadow_contacts": {**logistic("contacts"), **matching("contacts")},
    }


class _Scorer:
    def __init__(self, target: Recording, shuffles: int) -> None:
        self._origins, self._seed, self._shuffles = np.array(target.origins), target.seed, shuffles
        self._horizons = [*(k for k in _HORIZONS if k < target.view.rounds), target.view.rounds]

    def known(self, attacker: Attacker, seen: Evidence, selections: int) -> dict[str, Any]:
        """The attacker is told the origin of one vehicle of each origin, and is scored on the others."""

        def hits(origins: np.ndarray, horizon: int, shuffle: int = 0) -> np.ndarray:
            rng, so_far, rows = stream(self._seed, "known vehicles", shuffle), seen.until(horizon), []
            for _ in range(selections):
                known = {int(rng.choice(np.flatnonzero(origins == o))): int(o) for o in np.unique(origins)}
                rows.append(_hits(attacker([Lesson(so_far, known)], so_far), origins))
                rows[-1][list(known)] = np.nan
            return np.array(rows)

        def control(shuffle: int) -> np.ndarray:
            shuffled = stream(self._seed, "shuffled origins", shuffle).permutation(self._origins)
            return hits(shuffled, self._horizons[-1], shuffle)

        return self._scores(partial(hits, self._origins), control)

    def shadowed(
        self, methods: Methods, seen: Mapping[str, list[Evidence]], shadows: Sequence[Recording]
    ) -> dict[str, Any]:
        """The attacker knows no vehicle of the target, and all of its own runs'."""
        chosen: dict[int, str] = {}

        def lessons(features: str, horizon: int, origins: Sequence[Sequence[int]]) -> list[Lesson]:
            pairs = zip(seen[features][1:], origins, strict=True)
            return [Lesson(one.until(horizon), dict(enumerate(own))) for one, own in pairs]

        def attack(horizon: int, origins: Sequence[Sequence[int]]) -> np.ndarray:
            attacker, features = methods[chosen[horizon]]
            guesses = attacker(lessons(features, horizon, origins), seen[features][0].until(horizon))
            return _hits(guesses, self._origins)[None]

        def control(shuffle: int) -> np.ndarray:
            rng = stream(self._seed, "shuffled shadows", shuffle)
            return attack(self._horizons[-1], [rng.permutation(own).tolist() for own in truth])

        truth = [run.origins for run in shadows]
        for horizon in self._horizons:
            chosen[horizon] = choose(
                {name: (a, lessons(f, horizon, truth)) for name, (a, f) in methods.items()}
            )
        return {**self._scores(partial(attack, origins=truth), control), "chosen": chosen}

    def _scores(
        self, hits: Callable[[int], np.ndarray], control: Callable[[int], np.ndarray]
    ) -> dict[str, Any]:
        by_rounds = {horizon: hits(horizon) for horizon in self._horizons}
        last = np.ma.masked_invalid(by_rounds[self._horizons[-1]])
        return {
            "accuracy": float(last.mean()),
            "shuffled_accuracy": float(np.nanmean([control(at + 1) for at in range(self._shuffles)])),
            "accuracy_by_rounds": {horizon: float(np.nanmean(rows)) for horizon, rows in by_rounds.items()},
            "accuracy_by_vehicle": last.mean(axis=0).compressed().tolist(),  # For the bootstrap.
        }


def _hits(guesses: Guesses, origins: np.ndarray) -> np.ndarray:
    """A vehicle with no guess scores what a random one would on average."""
    hits = np.full(len(origins), 1 / len(np.unique(origins)))
    for vehicle, guess in guesses.items():
        hits[vehicle] = guess == origins[vehicle]
    return hits
