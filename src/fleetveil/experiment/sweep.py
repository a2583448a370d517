"""From Hydra overrides to validated configs."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from fleetveil import limits
from fleetveil.errors import InputError, suggest
from fleetveil.experiment import usual
from fleetveil.experiment.schema import BUNDLED, GROUPS, Config, known_keys
from fleetveil.experiment.sweep_file import SweepFile
from fleetveil.report.selection import value_at
from fleetveil.tasks.task import TASKS
from fleetveil.traffic.background import check_demand
from fleetveil.traffic.roads import BUNDLED_MAPS

Grid = dict[str, list[Any]]  # The values of each key.
_PATHS = ("scenario.map", "scenario.demand", "task.data")
_COLUMNS = ("task.label", "task.client", "task.time")
_PLACES = ("scenario.origins", "scenario.destination", "scenario.rsus")
_TOO_MANY = "The number of cells", "Split the sweep, or check its ranges."


@dataclass(frozen=True)
class Sweep:
    axes: list[str]  # The keys in which its cells differ.
    configs: list[Config]  # Repeated where an axis collapsed.
    unused: list[str]  # Keys that apply to none of its cells.
    notes: list[str]


def split_overrides(text: str) -> list[str]:
    """Splits at the spaces before each `key=`, so that a value may hold spaces."""
    return [override for override in re.split(r"\s+(?=[+~]*[\w.]+=)", text.strip()) if override]


def expand(file: SweepFile, overrides: Sequence[str]) -> Sweep:
    """A grid's override replaces the file's common one, and the command line's replaces both."""
    common, last = _grid(file.overrides, file.path), _grid(overrides, None)
    grids = [common | _grid(own, file.path) | last for own in file.grids]
    bases = [[(base, _keys(grid, base)) for base in _bases(grid)] for grid in grids]
    sizes = (
        math.prod(len(grid[k]) for k in keys)
        for grid, own in zip(grids, bases, strict=True)
        for _, keys in own
    )
    limits.check(sum(sizes), limits.CELLS, *_TOO_MANY)
    configs = [
        config
        for grid, own in zip(grids, bases, strict=True)
        for config in _of_one_unit(grid, [one for base, keys in own for one in _configs(grid, base, keys)])
    ]
    for scenario in {repr(config.scenario): config.scenario for config in configs if config.driven}.values():
        scenario.check()
        if scenario.demand:
            check_demand(scenario.map, scenario.demand)
    notes = dict.fromkeys(note for config in configs for note in config.check())
    dumps = [config.dump() for config in configs]
    values = {
        key: {repr(value_at(dump, key)) for dump in dumps if _has(dump, key)} for g in grids for key in g
    }
    unused = [
        key
        for key in last
        if not values[key] or (key.startswith("scenario.") and not any(c.driven for c in configs))
    ]
    return Sweep(
        axes=[key for key, distinct in values.items() if len(distinct) > 1],
        configs=configs,
        unused=unused,
        notes=list(notes),
    )


def _has(dump: dict[str, Any], key: str) -> bool:
    section, _, field = key.partition(".")
    return not field or field in dump[section]


def _grid(overrides: Sequence[str], source: Path | None) -> Grid:
    grid: Grid = {}
    for override in overrides:
        try:
            key, values = _parse(override, source.parent if source else Path.cwd())
            if key in grid:
                raise InputError(f"{key} is set twice. Give its values once, as in {key}=a,b.")
        except InputError as error:
            raise InputError(f"{source}: {error}" if source else str(error)) from None
        grid[key] = values
    return grid


def _parse(override: str, base: Path) -> tuple[str, list[Any]]:
    key, equals, text = (part.strip() for part in override.partition("="))
    key = key.lstrip("+")  # Hydra's prefix for a key that some cells lack.
    if not equals or not text:
        raise InputError(f"{override} has no value. Write an override as key=value, with no space.")
    if key not in known_keys():
        raise InputError(f"{key} is not a config key. {suggest(key, known_keys())}")
    # A real path needs no quotes, whatever Hydra's grammar thinks of it, and nor does a column's name.
    is_path = key in _PATHS and os.path.exists(base / Path(text).expanduser())  # noqa: PTH110
    is_name = key in _COLUMNS and not re.search(r"[,'\"]|^null$", text)
    if key in _PLACES and not re.search(r"['\"(]", text):
        # To Hydra 1_2 is twelve, and 4231#0 is no word. Coordinates are the only numbers here.
        pairs = r"\[[-\d.\s]+,[-\d.\s]+\](?=\s*[,\]])|" * (
            key == "scenario.rsus" and bool(re.search(r"\[[^\]]*\[", text))
        )
        text = re.sub(
            pairs + r"([^,\[\]\s]+(?:\[\d+\][^,\[\]\s]*)*)", lambda m: f"'{m[1]}'" if m[1] else m[0], text
        )
    values = [text] if is_path or is_name else _values(key, text)
    if key in GROUPS:
        values = [GROUPS[key][str(value)].name for value in values]
    if key in _PATHS:
        values = [
            v if v is None or v in BUNDLED_MAPS else str(base / Path(str(v)).expanduser()) for v in values
        ]
    return key, values


def _values(key: str, text: str) -> list[Any]:
    try:
        parsed = OverridesParser.create().parse_override(f"{key}={text}")
        given = parsed.sweep_iterator() if parsed.is_sweep_override() else [parsed.value()]
        values = list(itertools.islice(given, limits.CELLS + 1))
    except HydraException:
        values = []
    if not values:
        raise InputError(
            f"{key}={text} cannot be read. Give one value, several (a,b), a range(0,5) or a list ([a,b]), "
            "and quote text that has special characters."
        )
    limits.check(len(values), limits.CELLS, *_TOO_MANY)
    return [_unquoted(value) for value in values]


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value


def _bases(grid: Grid) -> Iterator[dict[str, Any]]:
    """Each choice of components, composed."""
    groups = [key for key in grid if key in GROUPS]
    for names in itertools.product(*(grid[group] for group in groups)):
        choices = dict(zip(groups, names, strict=True))
        if "task" in choices:
            choices.setdefault("strategy", TASKS[choices["task"]].usual_strategy)
        yield _compose(tuple(f"{group}={name}" for group, name in choices.items()))


def _keys(grid: Grid, base: dict[str, Any]) -> list[str]:
    return [key for key in grid if key not in GROUPS and _applies(key, base)]


def _configs(grid: Grid, base: dict[str, Any], keys: list[str]) -> Iterator[Config]:
    for point in itertools.product(*(grid[key] for key in keys)):
        values = {name: dict(part) if isinstance(part, dict) else part for name, part in base.items()}
        for key, value in zip(keys, point, strict=True):
            section, _, field = key.rpartition(".")
            (values.setdefault(section, {}) if section else values)[field] = value
        yield usual.complete(values)


def _of_one_unit(grid: Grid, configs: list[Config]) -> list[Config]:
    units = {
        config.mechanism.name: unit for config in configs if (unit := getattr(config.mechanism, "unit", None))
    }
    if "mechanism.epsilon" in grid and "mechanism.unit" not in grid and len(set(units.values())) > 1:
        defaults = ", ".join(f"{name} per {unit}" for name, unit in units.items())
        raise InputError(f"mechanism.epsilon would mean different things: {defaults}. Set mechanism.unit.")
    return configs


def _applies(key: str, base: dict[str, Any]) -> bool:
    """An axis collapses where the chosen component has no such parameter, as ε does for `none`."""
    group, _, field = key.partition(".")
    return group not in GROUPS or field in GROUPS[group][base[group]["name"]].model_fields


@cache
def _compose(choices: tuple[str, ...]) -> dict[str, Any]:
    """Once for each choice of components and not for each cell, since composing is slow."""
    for group, registry in GROUPS.items():
        for name in registry.members:
            ConfigStore.instance().store(name=name, group=group, node={"name": name})
    with initialize_config_dir(str(BUNDLED / "conf"), version_base="1.3"):
        composed: Any = OmegaConf.to_container(compose("config", list(choices)), resolve=True)
    return dict(composed)
