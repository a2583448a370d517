"""From Hydra overrides to validated configs."""

import itertools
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

from fleetveil.errors import InputError, suggest
from fleetveil.experiment.schema import BUNDLED, GROUPS, Config, known_keys
from fleetveil.experiment.sweep_file import SweepFile
from fleetveil.traffic.roads import BUNDLED_MAPS

Grid = dict[str, list[Any]]  # The values of each key.
_MAP = "scenario.map"


@dataclass(frozen=True)
class Sweep:
    axes: list[str]  # The keys in which its cells differ.
    configs: list[Config]  # Repeated where an axis collapsed.
    unused: list[str]  # Keys that apply to none of its cells.


def split_overrides(text: str) -> list[str]:
    """Splits at the spaces before each `key=`, so that a value may hold spaces."""
    return [override for override in re.split(r"\s+(?=[+~]*[\w.]+=)", text.strip()) if override]


def expand(file: SweepFile, overrides: Sequence[str]) -> Sweep:
    """A grid's override replaces the file's common one, and the command line's replaces both."""
    common, last = _grid(file.overrides, file.path), _grid(overrides, None)
    grids = [common | _grid(own, file.path) | last for own in file.grids]
    configs = [config for grid in grids for config in _of_one_unit(grid, list(_configs(grid)))]
    for scenario in {repr(config.scenario): config.scenario for config in configs}.values():
        scenario.check()
    dumps = [config.dump() for config in configs]
    values = {key: {repr(value_at(dump, key)) for dump in dumps} - {"None"} for g in grids for key in g}
    return Sweep(
        axes=[key for key, distinct in values.items() if len(distinct) > 1],
        configs=configs,
        unused=[key for key in last if not values[key] and key.partition(".")[0] in GROUPS],
    )


def value_at(dump: dict[str, Any], key: str) -> Any:
    """A dotted key's value in a dumped config, or None if the cell has no such key."""
    section, _, field = key.partition(".")
    return dump[section].get(field or "name") if isinstance(dump[section], dict) else dump[section]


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
    # A real path needs no quotes, whatever Hydra's grammar thinks of it.
    is_path = key == _MAP and (base / Path(text).expanduser()).is_file()
    values = [text] if is_path else _values(key, text)
    if key in GROUPS:
        values = [GROUPS[key][str(value)].name for value in values]
    if key == _MAP:
        values = [v if v in BUNDLED_MAPS else str(base / Path(str(v)).expanduser()) for v in values]
    return key, values


def _values(key: str, text: str) -> list[Any]:
    try:
        parsed = OverridesParser.create().parse_override(f"{key}={text}")
        values = list(parsed.sweep_iterator()) if parsed.is_sweep_override() else [parsed.value()]
    except HydraException:
        values = []
    if not values:
        raise InputError(
            f"{key}={text} cannot be read. Give one value, several (a,b), a range(0,5) or a list ([a,b]), "
            "and quote text that has special characters."
        )
    return [value.text if isinstance(value, QuotedString) else value for value in values]


def _configs(grid: Grid) -> Iterator[Config]:
    groups = [key for key in grid if key in GROUPS]
    for names in itertools.product(*(grid[group] for group in groups)):
        base = _compose(tuple(f"{group}={name}" for group, name in zip(groups, names, strict=True)))
        keys = [key for key in grid if key not in GROUPS and _applies(key, base)]
        for point in itertools.product(*(grid[key] for key in keys)):
            values = {name: dict(part) if isinstance(part, dict) else part for name, part in base.items()}
            for key, value in zip(keys, point, strict=True):
                section, _, field = key.rpartition(".")
                (values.setdefault(section, {}) if section else values)[field] = value
            config = Config.parse(values)
            config.check()
            yield config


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
