"""A scenario: the map, who drives from where to where, and the background traffic."""

import math
import tempfile
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from fleetveil.errors import InputError, suggest
from fleetveil.registry import Settings
from fleetveil.traffic.roads import BUNDLED_MAPS, Point, Roads, build_network, read_roads

_DECELERATION_M_S2 = 4.5  # SUMO's default car.


def _as_name(value: Any) -> Any:
    """Many maps number their edges and junctions, and an override then reads as an integer."""
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Name = Annotated[str, BeforeValidator(_as_name)]
Coordinates = Annotated[list[float], Field(min_length=2, max_length=2)]


class ScenarioSettings(Settings):
    map: str = "fldqn"
    """A bundled map's name, or the path of a SUMO `.net.xml`."""
    origins: Annotated[list[Name], BeforeValidator(_as_list)] = Field(
        default=["E0", "E1", "E3", "E11", "E8"], min_length=1
    )
    """Starting edges. The vehicles are shared equally among them."""
    destination: Name = "E15"
    """The edge at whose end every trip finishes."""
    rsus: Annotated[list[Name | Coordinates], BeforeValidator(_as_list)] = ["J3"]  # noqa: RUF012
    """The roadside unit's site, as `[J3]` or `[[300,100]]`."""
    background_period_s: float = Field(default=1.75, ge=0.1)
    """Time between background departures."""
    warmup_s: int = Field(default=200, ge=0)
    """Background traffic before the first learning vehicle."""
    departure_window_s: int = Field(default=100, ge=1)
    """Learning vehicles depart uniformly within this time."""
    trip_limit_s: int = Field(default=600, ge=1)
    """A trip fails this long after its scheduled departure."""
    backend: Literal["libsumo", "traci"] = "libsumo"
    """SUMO in-process, or over a socket. The results are the same."""

    @property
    def horizon_s(self) -> int:
        return self.warmup_s + self.departure_window_s + self.trip_limit_s

    def check(self) -> None:
        """Raises `InputError` unless the fleet can drive this scenario."""
        roads = preview(self.map)
        _check_edge_lengths(roads, self.map)
        for key, edges in [("origins", self.origins), ("destination", [self.destination])]:
            for edge in edges:
                if edge not in roads.edges:
                    raise InputError(
                        f"scenario.{key}: the map has no edge {edge}. {suggest(edge, roads.edges)}"
                    )
        seconds = roads.free_flow_s(roads.edges.index(self.destination))
        for origin in self.origins:
            if origin == self.destination or self.origins.count(origin) > 1:
                raise InputError(f"scenario.origins: {origin} is repeated, or is the destination. Remove it.")
            if math.isinf(seconds[roads.edges.index(origin)]):
                raise InputError(
                    f"scenario.origins: no route leads from {origin} to {self.destination}. "
                    "Change it, or scenario.destination."
                )
        self.rsu_site(roads)

    def rsu_site(self, roads: Roads) -> Point:
        if len(self.rsus) != 1:
            raise InputError("scenario.rsus: name exactly one site, as [J3] or [[300,100]].")
        site = self.rsus[0]
        if not isinstance(site, str):
            return site[0], site[1]
        if site not in roads.junctions:
            raise InputError(
                f"scenario.rsus: the map has no junction {site}. {suggest(site, roads.junctions)}"
            )
        return roads.junctions[site]


@cache
def preview(map_: str) -> Roads:
    """A map's roads, for checks that run before the scenario stage."""
    if map_ not in BUNDLED_MAPS and not Path(map_).is_file():
        raise InputError(
            f"scenario.map: {map_} is neither a file nor a bundled map ({', '.join(BUNDLED_MAPS)})."
        )
    with tempfile.TemporaryDirectory() as folder:
        build_network(map_, Path(folder))
        return read_roads(Path(folder), map_)


def _check_edge_lengths(roads: Roads, map_: str) -> None:
    """A turn is chosen on entering an edge, so the edge must hold one step and the braking distance."""
    for edge, length_m, speed in zip(roads.edges, roads.length_m, roads.speed_m_s, strict=True):
        fastest = 1.3 * speed  # Drivers exceed the limit by their speed factor.
        needed_m = fastest + fastest**2 / (2 * _DECELERATION_M_S2)
        if length_m < needed_m:
            raise InputError(
                f"scenario.map: edge {edge} of {map_} is {length_m:.0f} m long, and choosing a turn at its "
                f"speed takes {needed_m:.0f} m. Maps with such short edges are not supported: join them."
            )


class Scenario:
    """A built scenario: its settings, and the folder with its network and background traffic."""

    def __init__(self, settings: ScenarioSettings, vehicles: int, folder: Path) -> None:
        self.settings = settings
        self.vehicles = vehicles
        self.folder = folder
        self.roads = read_roads(folder, settings.map)
        self.origins = [self.roads.edges.index(edge) for edge in settings.origins]
        self.destination = self.roads.edges.index(settings.destination)
        self.rsu = settings.rsu_site(self.roads)
        self.free_flow_s = self.roads.free_flow_s(self.destination)
        # SUMO's drivers go at most twice the limit, and may be one step along an edge when first seen on it.
        fastest = 2 * max(self.roads.speed_m_s)
        self.least_crossing_s = [max(int(length_m / fastest) - 1, 1) for length_m in self.roads.length_m]
        # With negative rewards a dead end would be a shortcut, so turns into one are not offered.
        self.open_turns = [
            [turn for turn, to in enumerate(turns) if math.isfinite(self.free_flow_s[to])]
            for turns in self.roads.turns
        ]
