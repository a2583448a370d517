"""Finds the files beside a plug-in that it imports, so that they can be in its key."""

import ast
from collections.abc import Iterator
from pathlib import Path


def imported_beside(plugin: Path) -> set[Path]:
    """Return the Python files in a plug-in's folder that it imports, directly or through each other.

    The source is searched, and not the loaded modules, because an import inside a function runs only later.
    """
    found = {plugin}
    unread = [plugin]
    while unread:
        for name in _imported_names(unread.pop()):
            new = _files_of(name, plugin.parent) - found
            found |= new
            unread += new
    return found - {plugin}


def _imported_names(file: Path) -> Iterator[str]:
    """Yield the first part of each module's name that a file imports."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # Loading the file reports this, with its line.
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name.partition(".")[0] for alias in node.names)


def _files_of(name: str, folder: Path) -> set[Path]:
    """Return the file of a module in the folder, or all the files of a package in it."""
    module = folder / f"{name}.py"
    if module.is_file():
        return {module}
    if name == "fleetveil":  # A clone may lie beside the plug-in, and is no part of it.
        return set()
    return set((folder / name).rglob("*.py"))
