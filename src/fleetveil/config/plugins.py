"""Loads users' own components: files that a sweep names, and packages' `fleetveil.plugins` entry points."""

import importlib
import importlib.util
import linecache
import sys
import traceback
import types
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from fleetveil.config.field_use import may_read_outside_claim
from fleetveil.config.schema import GROUPS
from fleetveil.errors import InputError
from fleetveil.files import content_digest, digest
from fleetveil.local_imports import check_imports_resolve, imported_beside
from fleetveil.registry import Component

ENTRY_POINTS = "fleetveil.plugins"
Member = tuple[str, str]  # A group, and the name of one of its members.


@dataclass(frozen=True)
class _Loaded:
    """The plug-in files of one sweep, as they were when they were loaded."""

    code: dict[Path, set[Path]]  # Each file, with the files that it imports from beside it.
    digest: str
    members: set[Member]  # What they registered.
    search_path: list[str]  # What they added to `sys.path`.


_loaded = _Loaded({}, digest([]), set(), [])


def load(files: Sequence[Path]) -> None:
    """Register the components of these files and of the installed packages, and those of no other file."""
    global _loaded
    _load_installed()
    for path in files:
        if not path.is_file():
            raise InputError(f"plugins: {path} does not exist. Name a Python file, relative to the sweep.")
    code = {path.resolve(): imported_beside(path.resolve()) for path in files}
    code_digest = content_digest(_all_files(code))
    if (code, code_digest) != (_loaded.code, _loaded.digest):
        _unload()
        # The folders go last on `sys.path`, so that no file in them takes the place of an installed library.
        folders = [
            folder for folder in dict.fromkeys(str(path.parent) for path in code) if folder not in sys.path
        ]
        _loaded = _Loaded(code, code_digest, set(), folders)
        sys.path += folders
        try:
            # A plug-in that another one imports has fewer imports than that, and so is run first.
            for path in sorted(code, key=lambda path: len(code[path])):
                _execute(path)
        except InputError:
            _unload()
            raise
    for group, name in _plugged_in():
        member = GROUPS[group].members[name]
        own_code = _code_of(member)
        base_revisions = [base.revision for base in member.__mro__[1:] if issubclass(base, Component)]
        member.source = digest(base_revisions) + content_digest(own_code)
        member.always_keyed = _settings_to_key(member, own_code)


def _all_files(code: dict[Path, set[Path]]) -> set[Path]:
    return set(code).union(*code.values())


def _plugged_in() -> set[Member]:
    return {(group, name) for group, registry in GROUPS.items() for name in registry.added_by_plugins}


def _own_classes(member: type[Component]) -> list[type[Component]]:
    """Return a component's class and those of its bases that are the user's."""
    classes = [base for base in member.__mro__ if issubclass(base, Component)]
    return [base for base in classes if base.__module__.partition(".")[0] != "fleetveil"]


def _code_of(member: type[Component]) -> set[Path]:
    """Return all the user's files that can change a component's output."""
    files = {Path(sys.modules[base.__module__].__file__ or "") for base in _own_classes(member)}
    for path in files & _all_files(_loaded.code):
        files |= imported_beside(path)
    return files


def _settings_to_key(member: type[Component], files: set[Path]) -> frozenset[str]:
    """Return the settings that a base of ours leaves out of training's key, and that a plug-in may read.

    Most of our mechanisms read δ only in their claim. A plug-in built on one may draw its noise from δ.
    """
    decides_itself = any("spends_delta" in vars(base) for base in _own_classes(member))
    if "delta" in member.model_fields and not decides_itself and may_read_outside_claim("delta", files):
        return frozenset({"delta"})
    return frozenset()


def _unload() -> None:
    global _loaded
    for group, name in _loaded.members:
        GROUPS[group].remove(name)
    files = {str(path) for path in _all_files(_loaded.code)}
    for name, module in list(sys.modules.items()):
        if vars(module).get("__file__") in files:
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _loaded.search_path]
    _loaded = _Loaded({}, digest([]), set(), [])


def _execute(path: Path) -> None:
    """Run a plug-in's file from its source, because bytecode may be stale after an edit within one second."""
    own_files = {path, *_loaded.code[path]}
    for file in own_files:
        Path(importlib.util.cache_from_source(str(file))).unlink(missing_ok=True)
    importlib.invalidate_caches()
    check_imports_resolve(path)
    linecache.checkcache()
    module = types.ModuleType(_module_name(path))
    module.__file__ = str(path)
    # As a package that lies in the file's folder, it can also write `from .noise import draw`.
    module.__package__ = module.__name__
    module.__path__ = [str(path.parent)]
    sys.modules[module.__name__] = module
    for other in _loaded.code[path] & _loaded.code.keys():
        # Importing a plug-in that has been run would run it again, and register its classes twice.
        if _module_name(other) in sys.modules:
            sys.modules[other.stem] = sys.modules[_module_name(other)]
            sys.modules[f"{module.__name__}.{other.stem}"] = sys.modules[_module_name(other)]
    before = _plugged_in()
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        place = _place_of(error, own_files) or f"{path}, line 1"
        raise InputError(f"plugins: {place}: {type(error).__name__}: {error}") from None
    finally:
        _loaded.members.update(_plugged_in() - before)
    if _plugged_in() == before:
        raise InputError(
            f"plugins: {path} registers nothing. Put @MECHANISMS.register, or its like, on the class."
        )


def _module_name(path: Path) -> str:
    return f"fleetveil_plugin_{digest(str(path))}"


def _place_of(error: BaseException, own_files: set[Path]) -> str | None:
    """Return the last line of the user's own code that an error passed through."""
    if isinstance(error, SyntaxError) and Path(error.filename or "") in own_files:
        return f"{error.filename}, line {error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename) in own_files:
            return f"{frame.filename}, line {frame.lineno}"
    return None


@cache
def _load_installed() -> None:
    for point in entry_points(group=ENTRY_POINTS):
        try:
            point.load()
        except Exception as error:
            raise InputError(
                f"The plug-in {point.value} failed to load ({error!r}). Mend or uninstall it."
            ) from None
