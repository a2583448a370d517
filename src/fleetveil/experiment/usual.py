"""Defaults that depend on the task, the map or the link. A stored config has them all written out."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fleetveil.experiment.schema import Config
from fleetveil.traffic import placement
from fleetveil.traffic.roads import BUNDLED_MAPS
from fleetveil.traffic.scenario import preview

_ROAD_TURNOUT = 0.5


def complete(values: dict[str, Any]) -> Config:
    config = Config.parse(values)
    scenario, own_map = config.scenario, config.scenario.map not in BUNDLED_MAPS
    turnout = config.federation.fraction * (_ROAD_TURNOUT if config.link.program else 1)
    config = _with(config, values, config.task.usual(own_map) | config.mechanism.usual(turnout))
    if own_map and config.driven:
        named = scenario.model_fields_set
        origins = tuple(scenario.origins) if "origins" in named else ()
        destination = scenario.destination if "destination" in named else None
        chosen = _placement(scenario.map, config.federation.clients, origins, destination)
        config = _with(config, values, {f"scenario.{key}": value for key, value in chosen.items()})
    return config


def _with(config: Config, values: dict[str, Any], defaults: Mapping[str, Any]) -> Config:
    for key, value in defaults.items():
        section, _, field = key.partition(".")
        if field in type(getattr(config, section)).model_fields:
            values.setdefault(section, {}).setdefault(field, value)
    return Config.parse(values) if defaults else config


@cache
def _placement(
    map_: str, vehicles: int, origins: tuple[str, ...], destination: str | None
) -> Mapping[str, Any]:
    return placement.choose(preview(map_), vehicles, origins, destination)
