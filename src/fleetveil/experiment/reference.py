"""Prints docs/configuration.md from the schema: `python -m fleetveil.experiment.reference`."""

import inspect
import json
from collections.abc import Iterator

from fleetveil.experiment.schema import GROUPS, SECTIONS, TopSettings
from fleetveil.registry import Settings

_PREFACE = """# Configuration

Every key, as an override such as `federation.rounds=20`. This page is generated from the schema by
`python -m fleetveil.experiment.reference`. A cell that names no component has `task=routing`,
`mechanism=none`, `link=ns3`, `strategy=fedavg` and `attack=none`. Some defaults depend on the task
([Data](data.md)) or the map ([Maps](maps.md)); a cell's `config.yaml` has every value that it ran with.
"""


def page() -> str:
    lines = [_PREFACE, *_table({"": TopSettings}, "")]
    for name, section in SECTIONS.items():
        lines += [f"## {name}\n", *_table({"": section}, f"{name}.")]
    for group, registry in GROUPS.items():
        lines += [f"## {group}\n", f"| `{group}=` | |", "| --- | --- |"]
        lines += [f"| `{name}` | {_one_line(member.__doc__)} |" for name, member in registry.members.items()]
        lines += ["", *_table(registry.members, f"{group}.")]
    return "\n".join(lines)


def _one_line(text: str | None) -> str:
    return inspect.cleandoc(text or "").partition("\n\n")[0].replace("\n", " ")


def _table(members: dict[str, type[Settings]], prefix: str) -> Iterator[str]:
    owners: dict[tuple[str, str, str], list[str]] = {}
    for name, member in members.items():
        for key, field in member.model_fields.items():
            default = json.dumps(field.default, separators=(",", ":")).replace('"', "")
            owners.setdefault((prefix + key, default, _one_line(field.description)), []).append(name)
    if not owners:
        return
    shared = len(members) > 1
    yield "| key | default | meaning |" + shared * " for |"
    yield "| --- | --- | --- |" + shared * " --- |"
    for (key, default, meaning), names in owners.items():
        yield f"| `{key}` | `{default}` | {meaning} |" + shared * f" {', '.join(names)} |"
    yield ""


if __name__ == "__main__":
    print(page(), end="")
