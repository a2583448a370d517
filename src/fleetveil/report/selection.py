"""Choosing settings on validation data. It works on dumped configs, at planning and in the report."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fleetveil.errors import InputError, suggest

Dump = Mapping[str, Any]
_NO_CHOICE = {"seed", "task", "task.data", "mechanism", "link"}
_NO_CHOICE |= {f"mechanism.{key}" for key in ("epsilon", "delta", "unit", "sigma", "colluders")}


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


def contest(dump: Dump, axes: Sequence[str], select: Sequence[str]) -> str:
    """Equal for the cells that compete. It goes by the axes, since a selected key may move other defaults."""
    if not select:
        return identity(dump, ["seed"])
    return json.dumps([value_at(dump, key) for key in axes if key not in ("seed", *select)])


def check(select: Sequence[str], axes: Sequence[str], configs: Sequence[Dump]) -> None:
    """Every contest must try equally many settings, on the same seeds. One with nothing to tune is exempt."""
    choices = {
        key for key in axes if key not in _NO_CHOICE and not key.startswith(("attack", "scenario", "audit"))
    }
    for key in select:
        if key not in choices:
            hint = suggest(key, choices) if choices else "Give a setting several values in the overrides."
            raise InputError(
                f"select: {key} is not a setting that this sweep varies and may choose. Privacy and the "
                f"problem itself cannot be chosen by utility. {hint}"
            )
    seeds: dict[tuple[str, str], dict[str, set[int]]] = {}
    for config in configs:
        if any(value_at(config, key) is not None for key in select):
            tried = seeds.setdefault((config["mechanism"]["name"], contest(config, axes, select)), {})
            tried.setdefault(identity(config, ["seed"]), set()).add(config["seed"])
    tries = sorted({(name, len(tried)) for (name, _), tried in seeds.items()})
    counts = {count for _, count in tries}
    if len(counts) > 1 or counts == {1}:
        raise InputError(
            f"select: the sweep tries {', '.join(f'{count} settings for {name}' for name, count in tries)}. "
            "Give each mechanism a grid of its own, with equally many and at least two."
        )
    if any(len({frozenset(own) for own in tried.values()}) > 1 for tried in seeds.values()):
        raise InputError("select: the settings that compete have different seeds. Give them all the same.")
