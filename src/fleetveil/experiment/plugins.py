"""Loads users' own components: files that a sweep names, and packages' `fleetveil.plugins` entry points."""

import linecache
import sys
import traceback
import types
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from fleetveil.errors import InputError
from fleetveil.experiment.schema import GROUPS
from fleetveil.files import content_digest, digest
from fleetveil.registry import Component

ENTRY_POINTS = "fleetveil.plugins"
_files: dict[Path, str] = {}  # Those that are loaded, with their digests.


def load(files: Sequence[Path]) -> dict[str, Any]:
    """Makes these the loaded files. Returns what a job needs to load the same."""
    _load_installed()
    for path in files:
        if not path.is_file():
            raise InputError(f"plugins: {path} does not exist. Name a Python file, relative to the sweep.")
    wanted = {path.resolve(): content_digest([path]) for path in files}
    for path in [path for path in _files if wanted.get(path) != _files[path]]:
        _forget(path)
    for path, content in wanted.items():
        if path not in _files:
            _execute(path)
            _files[path] = content
    for _, member in _own_members():
        # Its bases may lie in other files of the user's, and editing those changes its output too.
        modules = {base.__module__ for base in member.__mro__ if issubclass(base, Component)}
        revisions = [base.revision for base in member.__mro__[1:] if issubclass(base, Component)]
        member.source = digest(revisions) + content_digest(
            Path(sys.modules[m].__file__ or "") for m in modules if not _is_ours(m)
        )
    return loaded()


def loaded() -> dict[str, Any]:
    sources = {f"{group}={member.name}": member.source for group, member in _own_members()}
    return {"files": [str(path) for path in _files], "sources": sources} if sources else {}


def reload(planned: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    """In a job, which must run the code that its key stands for."""
    used = [
        name for group in GROUPS if (name := f"{group}={config[group]['name']}") in planned.get("sources", ())
    ]
    sources = load([Path(file) for file in planned["files"]]).get("sources", {}) if used else {}
    for name in used:
        if sources.get(name) != planned["sources"][name]:
            raise InputError(f"The code of {name} changed after the run was planned. Run it again.")


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "fleetveil"


def _own_members() -> Iterator[tuple[str, type[Component]]]:
    for group, registry in GROUPS.items():
        yield from ((group, registry.members[name]) for name in sorted(registry.added_by_plugins))


def _module_name(path: Path) -> str:
    return f"fleetveil_plugin_{digest(str(path))}"


def _forget(path: Path) -> None:
    _files.pop(path, None)
    for group, member in list(_own_members()):
        if member.__module__ == _module_name(path):
            GROUPS[group].remove(member.name)


def _execute(path: Path) -> None:
    """From the source itself, since bytecode may be stale after an edit within the same second."""
    module = sys.modules[_module_name(path)] = types.ModuleType(_module_name(path))
    module.__file__, before = str(path), len([*_own_members()])
    try:
        linecache.checkcache(str(path))
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except Exception as error:
        _forget(path)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise InputError(f"plugins: {path}, line {line}: {type(error).__name__}: {error}") from None
    if len([*_own_members()]) == before:
        raise InputError(
            f"plugins: {path} registers nothing. Put @MECHANISMS.register, or its like, on the class."
        )


@cache
def _load_installed() -> None:
    for point in entry_points(group=ENTRY_POINTS):
        try:
            point.load()
        except Exception as error:
            raise InputError(
                f"The plug-in {point.value} failed to load ({error!r}). Mend or uninstall it."
            ) from None
