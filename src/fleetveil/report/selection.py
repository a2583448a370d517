"""Choosing settings on validation data. It works on dumped configs, at planning and in the report."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fleetveil.errors import InputError, suggest

Dump = Mapping[str, Any]


def value_at(dump: Dump, key: str) -> Any:
    """A dotted key's value in a dumped config, or None if the cell has no such key."""
    section, _, field = key.partition(".")
    return dump[section].get(field or "name") if isinstance(dump[section], dict) else dump[section]


def identity(dump: Dump, without: Sequence[str]) -> str:
    """Equal for configs that differ only in these keys. A group's name stands for all of its keys."""
    kept = {
        section: {k: v for k, v in part.items() if f"{section}.{k}" not in without}
        if isinstance(part, dict)
        else part
        for section, part in dump.items()
        if section not in without
    }
    return json.dumps(kept, sort_keys=True)


def check(select: Sequence[str], axes: Sequence[str], configs: Sequence[Dump]) -> None:
    """Every contest must try equally many settings, on the same seeds. One with nothing to tune is exempt."""
    for key in select:
        if key not in axes or key in ("seed", "mechanism.epsilon"):
            choices = set(axes) - {"seed", "mechanism.epsilon"}
            hint = suggest(key, choices) if choices else "Give it several values in the overrides."
            raise InputError(f"select: {key} is not a setting that this sweep varies and may choose. {hint}")
    candidates = {identity(config, ["seed"]): config for config in configs} if select else {}
    tuned = [
        config for config in candidates.values() if any(value_at(config, key) is not None for key in select)
    ]
    counts = Counter(identity(config, ["seed", *select]) for config in tuned)
    if len(set(counts.values())) > 1:
        tries = {(c["mechanism"]["name"], counts[identity(c, ["seed", *select])]) for c in tuned}
        listed = ", ".join(f"{count} settings for {name}" for name, count in sorted(tries))
        raise InputError(
            f"select: the budgets differ, with {listed}. "
            "Give each mechanism a grid of its own, with equally many."
        )
