"""Typed settings, and the registries from which the schema, the keys and the refusals derive."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from fleetveil.errors import InputError, suggest


@dataclass(frozen=True)
class Neutral:
    """Annotates a field added after a release: at this value it stays out of keys, so caches survive."""

    value: Any


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def key(self) -> dict[str, Any]:
        """What these settings add to the key of a stage that reads them."""
        values = self.model_dump(mode="json")
        for name, field in type(self).model_fields.items():
            if Neutral(values[name]) in field.metadata:
                del values[name]
        return values


class Component(Settings):
    """One choice in a config group. Its fields are its config keys."""

    name: ClassVar[str]
    revision: ClassVar[int]  # Raise it when the same settings give another output.
    offers: ClassVar[frozenset[str]] = frozenset()
    needs: ClassVar[Mapping[str, str]] = {}  # What another component must offer, and that in words.

    def key(self) -> dict[str, Any]:
        return {"name": self.name, "revision": self.revision, **super().key()}


C = TypeVar("C", bound=Component)
Registered = TypeVar("Registered", bound=type)


class Registry(Generic[C]):
    """The members of one config group."""

    def __init__(self, group: str) -> None:
        self.group = group
        self.members: dict[str, type[C]] = {}

    def register(self, member: Registered) -> Registered:
        name = member.name  # type: ignore[attr-defined]
        if name in self.members:
            raise InputError(f"Two classes register as {self.group}={name}. Rename one.")
        self.members[name] = member
        return member

    def __getitem__(self, name: str) -> type[C]:
        if name not in self.members:
            raise InputError(f"{self.group}={name} does not exist. {suggest(name, self.members)}")
        return self.members[name]
