"""Tells from a plug-in's source whether anything but its privacy claim can read one of its settings."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

# Through any of these, code can read a setting without naming it.
_INDIRECT = {"claim", "getattr", "vars", "eval", "exec", "locals", "key", "accounting_key"}
_INDIRECT_PREFIXES = ("model_", "__")


def may_read_outside_claim(setting: str, files: Iterable[Path]) -> bool:
    """Return False only if the files' code clearly does not read the setting, other than in `claim`."""
    for file in files:
        nodes = list(_outside_claim(ast.parse(file.read_bytes())))
        owners_of_attributes = {id(node.value) for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if isinstance(node, ast.Attribute):
                if node.attr in (setting, *_INDIRECT) or node.attr.startswith(_INDIRECT_PREFIXES):
                    return True
            elif isinstance(node, ast.Name):
                hands_self_on = node.id == "self" and id(node) not in owners_of_attributes
                if hands_self_on or node.id in _INDIRECT:
                    return True
    return False


def _outside_claim(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.FunctionDef) and node.name == "claim":
        return
    yield node
    for child in ast.iter_child_nodes(node):
        yield from _outside_claim(child)
