"""Sorts a city's traffic into the cars that can join the fleet, and all else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

from fleetveil import limits
from fleetveil.streams import stream
from fleetveil.traffic.city import timetable
from fleetveil.traffic.city.links import Links, Route, Trip
from fleetveil.traffic.city.sources import SourceFile, Sources
from fleetveil.traffic.city.timetable import Window
from fleetveil.traffic.demand_files import DEFINITIONS, VEHICLES
from fleetveil.traffic.departures import Departures, seconds

_DEFAULT_TYPE = "DEFAULT_VEHTYPE"
# A car with any of these is not free to choose its way from its first link to its last.
_BINDING_ATTRIBUTES = ("via", "viaJunctions", "viaXY", "viaLonLat", "line", "departEdge", "arrivalEdge")


class Car(NamedTuple):
    """A passenger car that may take any way from its origin to its destination."""

    element: Element  # As the scenario has it, or as one member of its flow.
    trip: Trip
    map_only_route: Route


@dataclass
class Traffic:
    """A city's route files within a window."""

    definitions: list[Element] = field(default_factory=list)  # Types and named routes.
    files: list[SourceFile] = field(default_factory=list)  # Who departs, in the order of each file.
    cars: list[Car] = field(default_factory=list)  # Those of the files' vehicles that can join the fleet.
    bound_cars: int = 0  # Passenger cars, or flows of them, that cannot join it.
    out_of_order: int = 0  # Elements that SUMO ignores.
    last_departure_s: float = 0

    def fleet(self, size: int) -> list[Car]:
        """Return a random choice of the cars, which is part of every larger choice."""
        return [self.cars[number] for number in sorted(self._in_random_order()[:size])]

    def outside_fleet(self, size: int) -> list[Car]:
        """Return the cars that a fleet of this size leaves out."""
        return [self.cars[number] for number in sorted(self._in_random_order()[size:])]

    def _in_random_order(self) -> list[int]:
        # No seed changes the fleet, so that all cells share their RSUs, test days and baselines.
        return list(stream(0, "fleet of a city").permutation(len(self.cars)))


def sort_out(sources: Sources, links: Links, window: Window) -> Traffic:
    """Return the traffic that departs within the window. This changes the sources' elements."""
    catalogue = _Catalogue([*sources.additional, *sources.routes], links)
    reads_step_by_step = (seconds(sources.configuration.options.get("route-steps", "200")) or 0) > 0
    traffic = Traffic(last_departure_s=window.begin_s)
    trips: dict[Element, Trip] = {}
    for file in sources.routes:
        elements = timetable.without_intervals(file.elements, window.begin_s)
        traffic.definitions += [element for element in elements if element.tag in DEFINITIONS]
        ignored = timetable.out_of_order(elements) if reads_step_by_step else set()
        traffic.out_of_order += len(ignored)

        departing = [one for one in elements if one.tag not in DEFINITIONS and one not in ignored]
        kept = []
        flow_members = []
        for element in departing:
            when = timetable.timing(element)
            if when is None:
                kept.append(element)
                continue
            if when.begin_s >= window.end_s or when.end_s < window.begin_s:
                continue
            traffic.last_departure_s = max(traffic.last_departure_s, min(when.end_s, window.end_s))
            trip = catalogue.free_trip(element)
            if trip is None and catalogue.is_car(element):
                traffic.bound_cars += 1
            if trip and when.is_flow:
                _check_size(when, window, len(trips))
                members = list(timetable.members(when, window))
                flow_members += members
                trips |= dict.fromkeys(members, trip)
                continue
            kept.append(element)
            if trip:
                trips[element] = trip
            elif when.is_flow:
                timetable.end_flow_at(when, window.end_s)
        traffic.files.append(SourceFile(file.path, kept))
        if flow_members:
            traffic.files.append(SourceFile(file.path, sorted(flow_members, key=departure_s)))

    routes = links.shortest_routes(links.map_only_s, list(trips.values()))
    for (element, trip), route in zip(trips.items(), routes, strict=True):
        if route:
            traffic.cars.append(Car(element, trip, route))
        else:
            traffic.bound_cars += 1
    return traffic


def departure_s(car: Element) -> float:
    """Return the time at which a car is due to depart."""
    return seconds(car.get("depart")) or 0.0


def _check_size(flow: Departures, window: Window, cars_so_far: int) -> None:
    members = flow.count_after(window.begin_s) - flow.count_after(window.end_s)
    fix = "Give its flows an end, or choose a window with scenario.begin_s and scenario.end_s."
    limits.check(cars_so_far + members, limits.CITY_CARS, "The number of cars in scenario.map", fix)


class _Catalogue:
    """The types and routes that a city's files define by name."""

    def __init__(self, files: Sequence[SourceFile], links: Links) -> None:
        self._link_numbers = {name: number for number, name in enumerate(links.edges)}
        self._types: dict[str | None, Element] = {_DEFAULT_TYPE: Element("vType")}
        self._routes: dict[str | None, Element] = {}
        definitions = [element for file in files for element in file.elements if element.tag in DEFINITIONS]
        for definition in definitions:
            for part in definition.iter():
                if part.tag.startswith("vType") and "id" in part.attrib:
                    self._types[part.get("id")] = part
                elif part.tag.startswith("route") and "id" in part.attrib:
                    self._routes[part.get("id")] = part

    def is_car(self, element: Element) -> bool:
        """Return whether the element is a vehicle or flow that is a passenger car whatever is drawn."""
        if element.tag not in VEHICLES:
            return False
        named = self._types.get(element.get("type", _DEFAULT_TYPE))
        if named is None:
            return False
        types = list(self._alternatives(named, "vType", self._types))
        return bool(types) and all(one.get("vClass", "passenger") == "passenger" for one in types)

    def free_trip(self, element: Element) -> Trip | None:
        """Return a car's trip, or None unless it is free to choose its way between two known links."""
        is_bound = any(name in element.attrib for name in _BINDING_ATTRIBUTES)
        if is_bound or element.find("stop") is not None or not self.is_car(element):
            return None
        ends = self._possible_ends(element)
        if len(ends) != 1:
            return None
        origin, destination = ends.pop()
        if origin == destination or not {origin, destination} <= self._link_numbers.keys():
            return None
        return Trip(self._link_numbers[origin], self._link_numbers[destination])

    def _possible_ends(self, car: Element) -> set[tuple[str, str]]:
        """Return the first and last edge of each route that the car may be given. Stops leave it none."""
        if "from" in car.attrib and "to" in car.attrib:
            return {(car.attrib["from"], car.attrib["to"])}
        own = [part for part in car if part.tag.startswith("route")]
        given = own[0] if own else self._routes.get(car.get("route"))
        if given is None:
            return set()
        ends = set()
        for route in self._alternatives(given, "route", self._routes):
            edges = route.get("edges", "").split()
            if not edges or route.find("stop") is not None or "repeat" in route.attrib:
                return set()
            ends.add((edges[0], edges[-1]))
        return ends

    @staticmethod
    def _alternatives(given: Element, tag: str, by_name: dict[str | None, Element]) -> Iterator[Element]:
        """Yield a type or a route itself, or else the members of its distribution."""
        for member in given.iter(tag):
            referred = by_name.get(member.get("refId"), Element(tag))
            merged = Element(tag, referred.attrib | member.attrib)
            merged.extend([*referred, *member])
            yield merged
        for name in given.get(f"{tag}s", "").split():
            if name in by_name:
                yield by_name[name]
