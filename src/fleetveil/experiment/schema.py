"""A cell's config. The groups' keys come from the registries, so a new component needs no edit here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError, field_validator

import fleetveil.privacy.mechanisms
import fleetveil.radio.links  # noqa: F401
from fleetveil.attacks.attack import ATTACKS, Attack
from fleetveil.crypto import signatures
from fleetveil.errors import InputError, suggest
from fleetveil.federation.strategies import STRATEGIES, Strategy
from fleetveil.privacy.audit import AuditSettings
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Mechanism, Public
from fleetveil.radio.link import LINKS, Link
from fleetveil.registry import Component, Registry, Settings
from fleetveil.tasks.task import TASKS, Task
from fleetveil.traffic.scenario import ScenarioSettings, preview

_PACKAGE = Path(__file__).parents[1]
# The Snakefile, workflow/ and conf/: inside an installed wheel, or at the root of a checkout.
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]


class TopSettings(Settings):
    seed: int = Field(default=0, ge=0)
    """Of every random stream. Cells with one seed share their traffic and initial model."""
    signature: str = "ML-DSA-44"
    """Signs every message: ML-DSA-44, Falcon-512 (needs liboqs), FN-DSA-512, SLH-DSA-SHA2-128f,
    SLH-DSA-SHA2-128s, RSA-2048-PSS or ECDSA-P256."""

    @field_validator("signature")
    @classmethod
    def _is_offered(cls, name: str) -> str:
        if name not in signatures.NAMES:
            raise ValueError(f"there is no such scheme. {suggest(name, signatures.NAMES)}")
        return name


class FederationSettings(Settings):
    rounds: int = Field(default=100, ge=1, le=999_999)
    """Federated rounds."""
    clients: int = Field(default=50, ge=1, le=65_535)
    """Learning vehicles."""
    record: bool | None = None
    """Keep the RSU's log. By default it is kept when the cell has an attack."""
    setup_drives: int = Field(default=20, ge=1)
    """Drives that each set-up phase may take to reach everyone."""


SECTIONS: dict[str, type[Settings]] = {
    "scenario": ScenarioSettings,
    "federation": FederationSettings,
    "audit": AuditSettings,
}
GROUPS: dict[str, Registry[Any]] = {r.group: r for r in (TASKS, MECHANISMS, LINKS, STRATEGIES, ATTACKS)}


def known_keys() -> set[str]:
    keys = {*TopSettings.model_fields, *GROUPS}
    keys |= {f"{name}.{field}" for name, section in SECTIONS.items() for field in section.model_fields}
    for group, registry in GROUPS.items():
        keys |= {f"{group}.{field}" for member in registry.members.values() for field in member.model_fields}
    return keys


@dataclass(frozen=True)
class Config:
    seed: int
    signature: str
    scenario: ScenarioSettings
    federation: FederationSettings
    audit: AuditSettings
    task: Task
    mechanism: Mechanism
    link: Link
    strategy: Strategy
    attack: Attack

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> "Config":
        top = {key: value for key, value in values.items() if key not in SECTIONS and key not in GROUPS}
        parts: dict[str, Any] = _validate(TopSettings, "", top).model_dump()
        for name, section in SECTIONS.items():
            parts[name] = _validate(section, name, values.get(name, {}))
        for group, registry in GROUPS.items():
            fields = dict(values[group])
            parts[group] = _validate(registry[fields.pop("name")], group, fields)
        return cls(**parts)

    def dump(self) -> dict[str, Any]:
        values: dict[str, Any] = {"seed": self.seed, "signature": self.signature}
        values |= {name: getattr(self, name).model_dump(mode="json") for name in SECTIONS}
        for group, part in self.components().items():
            values[group] = {"name": part.name, **part.model_dump(mode="json")}
        return values

    def components(self) -> dict[str, Component]:
        return {group: getattr(self, group) for group in GROUPS}

    @property
    def attacked(self) -> bool:
        return self.attack.name != "none"

    @property
    def audited(self) -> bool:
        return self.audit.trials > 0 and isinstance(self.mechanism, LocalMechanism)

    @property
    def records(self) -> bool:
        return self.attacked if self.federation.record is None else self.federation.record

    def public(self) -> Public:
        """The group's public parameters, known without training."""
        parameters = self.task.parameters(preview(self.scenario.map))
        return Public(0, tuple(range(self.federation.clients)), parameters, self.federation.rounds)

    def check(self) -> None:
        """Refuses parts that are valid alone and make no sense together."""
        offered = frozenset().union(*(part.offers for part in self.components().values()))
        for group, part in self.components().items():
            for need, in_words in part.needs.items():
                if need not in offered:
                    chosen = " ".join(f"{name}={other.name}" for name, other in self.components().items())
                    raise InputError(f"{group}={part.name} needs {in_words}. Change one of: {chosen}.")
        if self.attacked and not self.records:
            raise InputError(
                f"attack={self.attack.name} reads the RSU's log. Remove federation.record=false, or set "
                "attack=none."
            )
        signatures.scheme(self.signature)
        self.mechanism.check(self.public())
        self.attack.check(self.federation.clients, len(self.scenario.origins), self.seed)


S = TypeVar("S", bound=Settings)


def _validate(kind: type[S], section: str, values: Mapping[str, Any]) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it must").rstrip(".")
        ending = "" if problem.endswith("?") else "."
        if not first["loc"]:
            raise InputError(f"{section}: {problem}{ending}") from None
        field = str(first["loc"][0])
        key = f"{section}.{field}".lstrip(".")
        raise InputError(f"{key}={values.get(field)!r} is not valid: {problem}{ending}") from None
