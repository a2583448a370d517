"""Reads a sweep's YAML file, and those of the sweeps that it is built on."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fleetveil.config import yaml_text
from fleetveil.errors import InputError, suggest
from fleetveil.locations import BUNDLED
from fleetveil.registry import as_list

_KEYS = ("defaults", "description", "overrides", "grids", "plugins", "select")


@dataclass(frozen=True)
class Layer:
    """One list of overrides. Its paths are relative to its file."""

    file: Path
    overrides: list[str]


@dataclass(frozen=True)
class SweepFile:
    path: Path
    description: str
    common: list[Layer]  # For every grid, including those of a sweep that is built on this one.
    grids: list[list[Layer]]  # All layers of each grid. A later layer's override replaces an earlier one's.
    plugins: list[Path]
    select: list[str]  # Keys whose values are chosen on validation data.


def name_of(sweep: str) -> str:
    """Return the name of a sweep's folder in the results, given the sweep's name or path."""
    name = Path(sweep).stem if Path(sweep).expanduser().is_file() else Path(sweep).name.removesuffix(".yaml")
    return re.sub(r"[{}<>]", "_", name)  # Snakemake would read these as wildcards and path variables.


def find(sweep: str, folder: Path = Path()) -> Path:
    """Return a sweep's file: by name from `conf/sweep` here or in ours, or else by path from `folder`."""
    named: dict[str, Path] = {}
    for root in (BUNDLED, Path.cwd()):
        named |= {path.stem: path for path in (root / "conf" / "sweep").glob("*.y*ml")}
    if sweep in named:
        return named[sweep]
    for path in (folder / Path(sweep).expanduser(), folder / f"{sweep}.yaml", folder / f"{sweep}.yml"):
        if path.is_file():
            return path.absolute()
    raise InputError(f"The sweep {sweep} is neither a file nor a known name. {suggest(sweep, named)}")


def read(path: Path, dependants: tuple[Path, ...] = ()) -> SweepFile:
    """Return a sweep with all that it inherits. `dependants` are the sweeps that are built on it."""
    content = _content(path)
    base = _base(path, content, dependants)
    own = Layer(path, _overrides(path, content.get("overrides")))
    common = [*base.common, own]
    if not content.get("grids"):
        grids = [[*layers, own] for layers in base.grids]
    elif isinstance(content["grids"], list):
        grids = [[*common, Layer(path, _overrides(path, grid))] for grid in content["grids"]]
    else:
        raise InputError(f"{path}: `grids` must be a list of lists of overrides.")
    plugins = [path.parent / Path(name).expanduser() for name in _names(path, content, "plugins")]
    return SweepFile(
        path=path,
        description=str(content.get("description") or base.description).strip(),
        common=common,
        grids=grids,
        plugins=[*base.plugins, *plugins],
        select=_names(path, content, "select") if "select" in content else base.select,
    )


def _base(path: Path, content: dict[str, Any], dependants: tuple[Path, ...]) -> SweepFile:
    """Return the sweep that this one is built on, or an empty one."""
    names = [name for name in _names(path, content, "defaults") if name != "_self_"]
    if not names:
        return SweepFile(path, description="", common=[], grids=[[]], plugins=[], select=[])
    if len(names) > 1:
        raise InputError(f"{path}: `defaults` names {len(names)} sweeps. Build it on one.")
    try:
        base = find(names[0], path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    chain = (*dependants, path.resolve())
    if base.resolve() in chain:
        raise InputError(f"{path} is built on itself, through `defaults: [{names[0]}]`. Name another sweep.")
    return read(base, chain)


def _content(path: Path) -> dict[str, Any]:
    content = _load(path)
    if isinstance(content, list):  # A bare list holds the grids, or the overrides of one.
        holds_lists = bool(content) and isinstance(content[0], list)
        return {"grids" if holds_lists else "overrides": content}
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no sweep. Write `overrides:`, then lines such as `  - seed=0,1`.")
    for key in content:
        if key not in _KEYS:
            raise InputError(f"{path}: `{key}` is not a key of a sweep. {suggest(str(key), _KEYS)}")
    return content


def _names(path: Path, content: dict[str, Any], key: str) -> list[str]:
    names = as_list(content.get(key) or [])
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: `{key}` must be a list of names, as in `{key}: [a, b]`.")
    return [name.strip() for name in names]


class _UniqueKeys(yaml.SafeLoader):
    """Refuses a repeated key, with which YAML would drop the first one's overrides in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _load(path: Path) -> Any:
    try:
        return yaml.load(yaml_text.read(path), _UniqueKeys)
    except ValueError as error:  # YAML takes 2026-13-01 for a date.
        raise InputError(f"{path} has a value that YAML cannot read: {error}. Put it in quotes.") from None
    except yaml.YAMLError as error:
        raise yaml_text.as_input_error(error, path) from None


def _overrides(path: Path, lines: Any) -> list[str]:
    if lines is None:
        return []
    if not isinstance(lines, list):
        raise _not_an_override(path, lines)
    for line in lines:
        if not isinstance(line, str) or not ("=" in line or line.startswith("~")):
            raise _not_an_override(path, line)
    return lines


def _not_an_override(path: Path, found: Any) -> InputError:
    return InputError(
        f"{path}: {found!r} is not a list item of the form key=value. Put each override on a line of its "
        "own, as in `  - mechanism=none,ldp_fl`."
    )
