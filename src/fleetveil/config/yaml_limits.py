"""Refuses YAML that is small as text and huge once it is loaded."""

from pathlib import Path

import yaml

from fleetveil import limits


def check(text: str, path: Path) -> None:
    """Raise `InputError` if the YAML is nested too deeply, or if its aliases stand for too many values."""
    values = 0
    values_by_anchor: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # Each one's anchor, and the values before it.
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            values_by_anchor[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            values += values_by_anchor.get(event.anchor, 1)
        else:
            values += 1
        limits.check(
            len(open_collections), limits.YAML_DEPTH, f"The depth of nesting in {path}", "Flatten it."
        )
        limits.check(values, limits.YAML_VALUES, f"The number of values in {path}", "Use fewer aliases.")
