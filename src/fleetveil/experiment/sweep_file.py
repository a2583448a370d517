"""Reads a sweep's YAML file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from fleetveil import limits
from fleetveil.errors import InputError, suggest
from fleetveil.experiment.schema import BUNDLED
from fleetveil.files import decode, read_file
from fleetveil.registry import as_list

_KEYS = ("description", "overrides", "grids", "plugins", "select")


@dataclass(frozen=True)
class SweepFile:
    path: Path
    description: str
    overrides: list[str]  # For every grid.
    grids: list[list[str]]
    plugins: list[Path]
    select: list[str]  # Keys whose values are chosen on validation data.

    @property
    def name(self) -> str:
        return re.sub(r"[{}]", "_", self.path.stem)  # Snakemake would read braces as wildcards.


def find(sweep: str) -> Path:
    """By path, or by name: in `conf/sweep` here, and then among the bundled sweeps."""
    named = {p.stem: p for root in (BUNDLED, Path.cwd()) for p in (root / "conf" / "sweep").glob("*.yaml")}
    if sweep in named:
        return named[sweep]
    for path in (Path(sweep).expanduser(), Path(f"{sweep}.yaml")):
        if path.is_file():
            return path.absolute()
    raise InputError(f"The sweep {sweep} is neither a file nor a known name. {suggest(sweep, named)}")


def read(path: Path) -> SweepFile:
    content = _load(path)
    if isinstance(content, list):
        content = {"grids" if content and isinstance(content[0], list) else "overrides": content}
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no sweep. Write `overrides:`, then lines such as `  - seed=0,1`.")
    for key in content:
        if key not in _KEYS:
            raise InputError(f"{path}: `{key}` is not a key of a sweep. {suggest(str(key), _KEYS)}")
    grids = content.get("grids") or [[]]
    if not isinstance(grids, list):
        raise InputError(f"{path}: `grids` must be a list of lists of overrides.")
    return SweepFile(
        path,
        str(content.get("description") or "").strip(),
        _overrides(path, content.get("overrides")),
        [_overrides(path, grid) for grid in grids],
        [path.parent / Path(name).expanduser() for name in _words(path, content, "plugins")],
        _words(path, content, "select"),
    )


def _words(path: Path, content: dict[str, Any], key: str) -> list[str]:
    words = as_list(content.get(key) or [])
    if not all(isinstance(word, str) for word in words):
        raise InputError(f"{path}: `{key}` must be a list of names, as in `{key}: [a, b]`.")
    return [word.strip() for word in words]


class _UniqueKeys(yaml.SafeLoader):
    """YAML would let a repeated key drop the first one's overrides in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if keys[at] in keys[:at]:
                raise yaml.MarkedYAMLError(problem=f"`{key.value}` is repeated", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _load(path: Path) -> Any:
    text = decode(read_file(path, limits.SWEEP_FILE_BYTES))
    try:
        # Tabs and no-break spaces come from editors and web pages, and mean spaces here.
        return yaml.load(text.replace("\t", "  ").replace("\xa0", " "), _UniqueKeys)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}. Mend that line.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not a text file. Save the sweep as UTF-8 YAML.") from None


def _overrides(path: Path, lines: Any) -> list[str]:
    if lines is None:
        return []
    for line in lines if isinstance(lines, list) else [None]:
        if not isinstance(line, str) or "=" not in line:
            raise InputError(
                f"{path}: {lines if line is None else line!r} is not a list item of the form key=value. "
                "Put each override on a line of its own, as in `  - mechanism=none,ldp_fl`."
            )
    return list(lines)
