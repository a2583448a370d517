"""A cell's config. The groups' keys come from the registries, so a new component needs no edit here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

import fleetveil.privacy.mechanisms
import fleetveil.radio.links  # noqa: F401
from fleetveil import limits
from fleetveil.attacks.attack import ATTACKS, Attack, Outline
from fleetveil.crypto import signatures
from fleetveil.errors import InputError, suggest
from fleetveil.federation import group as groups
from fleetveil.federation.strategies import STRATEGIES, Strategy
from fleetveil.privacy.audit import AuditSettings
from fleetveil.privacy.events import Claim
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Mechanism, Public
from fleetveil.radio import siting
from fleetveil.radio.link import LINKS, Link
from fleetveil.radio.settings import Radio
from fleetveil.registry import Component, Neutral, Registry, Settings, validate
from fleetveil.tasks.task import TASKS, Task
from fleetveil.traffic.roads import Roads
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
    """Federated rounds. Some tasks have their own default, as for `clients`."""
    clients: int = Field(default=50, ge=1, le=limits.CLIENTS)
    """Learning vehicles."""
    fraction: float = Field(default=1.0, gt=0, le=1)
    """The share of each group that is sent the model in a round. No ε is lowered on account of the
    sampling."""
    group_size: int | None = Field(default=None, ge=1)
    """K of an ensemble, whose groups each train a model of their own. Clients left over join groups."""
    grouping: Literal["random", "zone"] = "random"
    """At `random`, or by `zone`: by the RSU nearest to a vehicle's origin, and its distance from it."""
    cryptography: Literal["real", "counted"] = "real"
    """`counted` takes the bytes of signatures, masks and pads without computing them. The figures are
    the same."""
    drives: int = Field(default=1, ge=1, le=100)
    """Drives for which the RSU waits in each phase of a round."""
    model_bits: Annotated[int, Neutral(32)] = 32
    """Bits a parameter of the global model on its way down: 2 to 16, or 32 for float32."""
    evaluate_every: Annotated[int, Neutral(1)] = Field(default=1, ge=1)
    """Rounds between tests of the global model. The last tenth are all tested, so only the curves change."""
    record: bool | None = None
    """Keep the RSU's log. By default it is kept when the cell has an attack."""
    setup_drives: int = Field(default=20, ge=1)
    """Drives that each set-up phase may take to reach everyone."""

    @field_validator("model_bits")
    @classmethod
    def _can_be_packed(cls, bits: int) -> int:
        if bits != 32 and not 2 <= bits <= 16:
            raise ValueError("give 2 to 16, or 32")
        return bits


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
        parts: dict[str, Any] = validate(TopSettings, "", top).model_dump()
        for name, section in SECTIONS.items():
            parts[name] = validate(section, name, values.get(name, {}))
        for group, registry in GROUPS.items():
            fields = dict(values[group])
            parts[group] = validate(registry[fields.pop("name")], group, fields)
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

    @property
    def driven(self) -> bool:
        """Whether the cell needs the scenario."""
        zoned = self.federation.group_size is not None and self.federation.grouping == "zone"
        return self.task.drives or self.link.program is not None or zoned

    def roads(self) -> Roads | None:
        """Those that the task may read.

        This and `publics` open the user's files, so jobs do not call them.
        """
        return preview(self.scenario.map) if self.task.drives else None

    def whole_fleet(self, parameters: int) -> Public:
        return Public(0, tuple(range(self.federation.clients)), parameters, self.federation.rounds)

    def publics(self) -> list[Public]:
        """The public parameters of a group of each size, the smallest first."""
        parameters, federation = self.task.parameters(self.roads()), self.federation
        sizes = sorted(set(groups.sizes(federation.clients, federation.group_size)))
        return [Public(0, tuple(range(size)), parameters, federation.rounds) for size in sizes]

    def check(self) -> list[str]:
        """Refuses parts that are valid alone and make no sense together.

        Returns what the user should know.
        """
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
        federation = self.federation
        if (federation.group_size or 0) > federation.clients:
            raise InputError(
                f"federation.group_size is above the {federation.clients} federation.clients. Lower it."
            )
        signatures.scheme(self.signature)
        notes, publics = self.task.check(federation.clients), self.publics()
        if isinstance(self.link, Radio):
            notes = [*notes, *siting.out_of_reach(self.scenario, self.link.reach_m)]
        fix = "Use a smaller model, or fewer federation.clients."
        limits.check(publics[0].parameters, limits.PARAMETERS, "The number of parameters", fix)
        limits.check(
            publics[0].parameters * federation.clients, limits.FLEET_PARAMETERS, "Clients × parameters", fix
        )
        for public in publics:
            self.mechanism.check(public)
            plugged_in = self.mechanism.source and not self.mechanism.needs_calibration
            if plugged_in and not isinstance(self.mechanism.claim(public), Claim):
                raise InputError(
                    f"mechanism={self.mechanism.name}: claim must return a Claim. See docs/plugins.md."
                )
            size = len(public.members)
            if groups.sampled(size, federation.fraction) < self.mechanism.least_uploads(public):
                raise InputError(
                    f"federation.fraction={federation.fraction:g} samples fewer clients than a release "
                    "needs. Raise it, or lower mechanism.survivors."
                )
        origins = len(self.scenario.origins)
        self.attack.check(
            Outline(federation.clients, len(publics[0].members), federation.rounds, origins, self.seed)
        )
        return notes
