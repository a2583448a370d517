"""Finds the files beside a plug-in or a model that it imports, so that they can be in its key."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from fleetveil.errors import InputError


def imported_beside(plugin: Path) -> set[Path]:
    """Return the Python files in a plug-in's folder that it imports, directly or through each other.

    The source is searched, and not the loaded modules, because an import inside a function runs only later.
    """
    found = {plugin}
    unread = [plugin]
    while unread:
        for name, _ in _imported_names(unread.pop()):
            new = _files_of(name, plugin.parent) - found
            found |= new
            unread += new
    return found - {plugin}


def check_imports_resolve(plugin: Path) -> None:
    """Raise `InputError` if Python would import another module in place of a file that is in the key."""
    folder = plugin.parent
    for file in {plugin} | imported_beside(plugin):
        for name, is_relative in _imported_names(file):
            if is_relative or not _files_of(name, folder) - {plugin}:
                continue
            others = [place for place in _places_of(name) if Path(place).resolve().parent != folder]
            if others:
                raise InputError(
                    f"plugins: {file} imports {name}, which lies beside it, but Python finds {others[0]} "
                    "under that name. Rename yours."
                )


def _places_of(name: str) -> list[str]:
    """Return the file or the folders that `import name` would load."""
    if name in sys.modules and sys.modules[name].__spec__ is None:  # It is a plug-in that has been run.
        return [sys.modules[name].__file__ or name]
    found = importlib.util.find_spec(name)
    if found is None:
        return []
    return list(found.submodule_search_locations or [found.origin or name])


def _imported_names(file: Path) -> Iterator[tuple[str, bool]]:
    """Yield the first part of each module's name that a file imports, and whether the import is relative."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # Loading the file reports this, with its line.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0], node.level > 0
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias.name, True) for alias in node.names)


def _files_of(name: str, folder: Path) -> set[Path]:
    """Return the file of a module in the folder, or all the files of a package in it."""
    module = folder / f"{name}.py"
    if module.is_file():
        return {module}
    if name == "fleetveil":  # A clone may lie beside the plug-in, and is no part of it.
        return set()
    return set((folder / name).rglob("*.py"))
