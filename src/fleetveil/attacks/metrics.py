"""The metrics of every attack, and the names under which an attack's scores are published."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fleetveil.metric import Metric, Place

CHANCE = Metric("attack_chance", "chance", format="{:.1%}", shown_in=(), column=30)
ATTACK_METRICS: tuple[Metric, ...] = (CHANCE,)
_LEADERS = ("origin", "identity")  # In a list of attacks, these go before any other.


def accuracy_metric(name: str, label: str, column: int | None, shown_in: tuple[Place, ...] = ()) -> Metric:
    """Declare the share of an attacker's guesses that are right. Lower is better for the fleet."""
    return Metric(
        name, label, format="{:.1%}", better="lower", shown_in=shown_in, chance=CHANCE.name, column=column
    )


ATTACK_ACCURACY = accuracy_metric(
    "attack_accuracy",
    "accuracy of the strongest attacker",
    column=None,
    shown_in=("overview", "trade_off", "paired"),
)


def headline_name(attack: str) -> str:
    """Return the name of the metric that stands for an attack in the overview."""
    return f"{attack}_accuracy"


def leading_attack(scores_by_attack: Mapping[str, Mapping[str, Any]]) -> str | None:
    """Return the attack behind `attack_accuracy` and `attack_chance`, if any has a level of chance."""
    for attack in [*_LEADERS, *scores_by_attack]:
        if "chance" in scores_by_attack.get(attack, {}):
            return attack
    return None


def with_own_chances(
    declarations: Mapping[str, Metric], attacks: Sequence[str], measured: Collection[str]
) -> dict[str, Metric]:
    """Return the declarations, in which an attack that does not lead refers to its own chance."""
    found = dict(declarations)
    for attack in attacks:
        own_chance = replace(CHANCE, name=f"{attack}_chance", column=None)
        if own_chance.name not in measured:
            continue
        found[own_chance.name] = own_chance
        for name, metric in declarations.items():
            if name.startswith(f"{attack}_") and metric.chance == CHANCE.name:
                found[name] = replace(metric, chance=own_chance.name)
    return found


def published(scores_by_attack: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    """Return the numbers of a cell's `attacks.json`, each under a name that starts with its attack's."""
    found: dict[str, float] = {}
    for attack, scores in scores_by_attack.items():
        for key, value in scores.items():
            if isinstance(value, int | float):
                is_leading_chance = key == "chance" and attack == leading_attack(scores_by_attack)
                found[CHANCE.name if is_leading_chance else f"{attack}_{key}"] = value
        for attacker, own_scores in scores.get("attackers", {}).items():
            found[f"{attack}_{attacker}_accuracy"] = own_scores["accuracy"]
    return found


def advantage(accuracy: float, chance: float) -> float:
    """Return the normalised attacker advantage (the identity study's eq. 6)."""
    return (accuracy - chance) / (1 - chance) if chance < 1 else 0.0
