"""A setting in a few words, for a table's row or a panel's title."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetveil.privacy.labels import SYMBOLS
from fleetveil.registry import as_list

# These keys hold paths, of which a report shows only the last part.
PATH_KEYS = ("scenario.map", "scenario.demand", "task.data")
_SYMBOLS = SYMBOLS | {"federation.group_size": "K", "mechanism.delta": "δ"}
_LINE_CHARACTERS = 36


def in_words(setting: Mapping[str, Any]) -> str:
    """Return config keys and their values as text such as `ε=1 no-resume`."""
    return " ".join(_word(key, value) for key, value in setting.items())


def wrapped(label: str) -> str:
    """Return the label in lines that fit above a panel, or beside a row."""
    return textwrap.fill(label, _LINE_CHARACTERS, break_long_words=False, break_on_hyphens=False)


def file_names(paths: str | list[str]) -> str:
    """Return the last part of a path, or of each path in a list."""
    return "+".join(Path(path).name for path in as_list(paths))


def _word(key: str, value: Any) -> str:
    name = _SYMBOLS.get(key, key.rpartition(".")[2])
    if key in PATH_KEYS:
        return f"{name}={file_names(value)}"
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    if isinstance(value, list):
        return f"{name}=[{','.join(map(str, value))}]"
    if isinstance(value, float):
        return f"{name}={value:g}"
    return f"{name}={value}"
