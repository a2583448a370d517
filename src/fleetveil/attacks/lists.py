"""Several attacks in one cell. A config holds them as one section, under a name such as `first+second`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fleetveil.attacks.attack import ATTACKS, Attack, NoAttack
from fleetveil.errors import InputError
from fleetveil.registry import KeyValues, validate

_JOINT = "+"


def joined(names: Iterable[str]) -> str:
    """Return the name of a list of attacks, which does not depend on their order."""
    return _JOINT.join(sorted(set(names) - {NoAttack.name})) or NoAttack.name


def names_in(name: str) -> list[str]:
    return name.split(_JOINT)


def parse(section: Mapping[str, Any]) -> tuple[Attack, ...]:
    """Return the attacks of a config's section. A key applies to each attack that has it."""
    settings = dict(section)
    kinds = [ATTACKS[name] for name in names_in(settings.pop("name"))]
    known = {key for kind in kinds for key in kind.model_fields}
    attacks = []
    for kind in kinds:
        # A key that no attack has is passed on too, so that validation refuses it.
        own = {key: value for key, value in settings.items() if key in kind.model_fields or key not in known}
        attacks.append(validate(kind, ATTACKS.group, own))
    return tuple(attacks)


def as_section(attacks: Sequence[Attack]) -> KeyValues:
    """Return the section from which `parse` gives these attacks."""
    section: KeyValues = {"name": joined(attack.name for attack in attacks)}
    for attack in attacks:
        for key, value in attack.model_dump(mode="json").items():
            if section.setdefault(key, value) != value:
                raise InputError(f"Two attacks of one list have different defaults for attack.{key}. Set it.")
    return section
