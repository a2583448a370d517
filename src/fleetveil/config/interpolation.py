"""Resolves `${...}` with OmegaConf."""

from collections.abc import Iterable, Mapping
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import InterpolationKeyError, OmegaConfBaseException

from fleetveil.errors import InputError


class UnsetKeyError(InputError):
    """An interpolation names a key that the config does not have."""


def occurs_in(value: Any) -> bool:
    if isinstance(value, list):
        return any(occurs_in(item) for item in value)
    return isinstance(value, str) and "${" in value


def resolve(flat: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Return the resolved values of some keys of a config, which is given by its dotted keys."""
    config = OmegaConf.create()
    key = ""
    try:
        for key, value in flat.items():
            OmegaConf.update(config, key, value)
        resolved = {}
        for key in keys:
            value = OmegaConf.select(config, key)
            resolved[key] = OmegaConf.to_object(value) if OmegaConf.is_config(value) else value
    except OmegaConfBaseException as error:
        kind = UnsetKeyError if isinstance(error, InterpolationKeyError) else InputError
        reason = str(error).splitlines()[0]
        raise kind(f"{key}={flat[key]} cannot be resolved: {reason}. Set it, or mend the name.") from None
    return resolved


def resolve_alone(key: str, value: Any) -> Any:
    """Return a value that can name no other key, such as a group's choice from `${oc.env:NAME}`."""
    return resolve({key: value}, [key])[key] if occurs_in(value) else value
