"""One episode: the whole fleet makes one trip in a shared simulation."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from fleetveil import processes
from fleetveil.traffic.demand import Demand
from fleetveil.traffic.simulator import Simulator

_REROUTING_PERIOD_S = 5


class Outcome(Enum):
    ARRIVED = "arrived"
    TIMED_OUT = "timed_out"
    TELEPORTED = "teleported"  # SUMO lifted it out of a jam or a collision, which is no way to arrive.
    NEVER_INSERTED = "never_inserted"


@dataclass
class Trip:
    scheduled_s: int
    route: list[int] = field(default_factory=list)  # As far as it is settled.
    entered_s: list[int] = field(default_factory=list)  # For each of its edges that the vehicle reached.
    outcome: Outcome | None = None
    ended_s: int = 0
    time_loss_s: float = 0.0
    waiting_s: float = 0.0

    @property
    def edges(self) -> list[int]:
        return self.route[: len(self.entered_s)]


@dataclass(frozen=True)
class Trajectories:
    """`xy_m[k, vehicle]` is a position at `start_s + k` seconds, or NaN off the road."""

    start_s: int
    xy_m: np.ndarray


class Traffic:
    """The whole network at this second, read from SUMO only if a driver asks."""

    def __init__(self, simulator: Simulator) -> None:
        self._edges = simulator.scenario.roads.edges
        self._count = simulator.getter("edge", "getLastStepVehicleNumber")
        self._speed = simulator.getter("edge", "getLastStepMeanSpeed")
        self._loads: np.ndarray | None = None

    def forget(self) -> None:
        self._loads = None

    def count_and_speed(self, edge: int) -> tuple[int, float]:
        return self._count(self._edges[edge]), self._speed(self._edges[edge])

    def counts_and_speeds(self) -> np.ndarray:
        """Each edge's number of vehicles, then each edge's mean speed in m/s."""
        if self._loads is None:
            self._loads = np.array(
                [*map(self._count, self._edges), *map(self._speed, self._edges)], np.float32
            )
        return self._loads


class Driver(ABC):
    """Chooses the fleet's turns."""

    @abstractmethod
    def turn(self, vehicle: int, edge: int, traffic: Traffic) -> int:
        """Returns one of the scenario's `open_turns[edge]`. It is called for each edge of the route in order:
        on entering it, or before that if the map needs a lookahead."""

    def cut_off(self, vehicle: int, edge: int, traffic: Traffic) -> None:  # noqa: B027
        """Called when a trip fails on the road."""


class Episode:
    """Without a driver, SUMO's rerouting device steers."""

    @processes.watched()
    def __init__(self, simulator: Simulator, demand: Demand, driver: Driver | None) -> None:
        self._simulator, self._scenario, self._driver = simulator, simulator.scenario, driver
        self._edges = self._scenario.roads.edges
        self._edge_index = {edge: at for at, edge in enumerate(self._edges)}
        self._names = [f"fleet{vehicle}" for vehicle in range(len(demand.origins))]
        self._vehicle_index = {name: at for at, name in enumerate(self._names)}
        self._on_road: dict[str, str] = {}  # The edge that each vehicle was last seen on.
        # A vehicle is asked where it is only once it may have crossed its edge.
        self._watched: dict[str, str] = {}
        self._watch_from: defaultdict[int, list[str]] = defaultdict(list)
        self._unfinished = len(self._names)
        self.trips = [
            Trip(at_s, [origin]) for at_s, origin in zip(demand.departures_s, demand.origins, strict=True)
        ]

        rerouting = [
            *("--device.rerouting.explicit", ",".join(self._names)),
            *("--device.rerouting.period", str(_REROUTING_PERIOD_S)),
        ]
        self._sumo = sumo = simulator.load(demand, () if driver else rerouting)
        self._set_route = simulator.getter("vehicle", "setRoute")
        for origin in sorted(set(demand.origins)):
            rest = [] if driver else [self._edges[self._scenario.destination]]
            sumo.route.add(f"from{origin}", [self._edges[origin], *rest])
        add = simulator.getter("vehicle", "add")
        for name, origin, depart_s in zip(self._names, demand.origins, demand.departures_s, strict=True):
            add(name, f"from{origin}", depart=str(depart_s), departLane="best")

    def run(self) -> list[Trip]:
        self._run(None)
        return self.trips

    def track(self) -> Trajectories:
        """Runs the episode, and keeps where each vehicle was."""
        settings = self._scenario.settings
        xy_m = np.full((settings.horizon_s - settings.warmup_s + 1, len(self.trips), 2), np.nan)
        end_s = self._run(xy_m)
        return Trajectories(settings.warmup_s, xy_m[: end_s - settings.warmup_s + 1])

    @processes.watched()
    def _run(self, xy_m: np.ndarray | None) -> int:
        sumo, settings, getter = self._sumo, self._scenario.settings, self._simulator.getter
        step, on_road, traffic = getter("simulation", "step"), self._on_road, Traffic(self._simulator)
        watched = self._watched
        road_of, position_of = getter("vehicle", "getRoadID"), getter("vehicle", "getPosition")
        departed, arrived, teleported = (
            getter("simulation", f"get{name}IDList") for name in ("Departed", "Arrived", "StartingTeleport")
        )
        deadlines = defaultdict(list)
        for name, trip in zip(self._names, self.trips, strict=True):
            deadlines[trip.scheduled_s + settings.trip_limit_s].append(name)
        now_s = settings.warmup_s
        if now_s:
            step(now_s)
        while self._unfinished:
            step()
            now_s += 1
            traffic.forget()
            for name in departed():
                if name in self._vehicle_index:
                    on_road[name] = watched[name] = ""
            self._note_leavers(arrived(), teleported(), now_s, traffic)
            for name in self._watch_from.pop(now_s, ()):
                if name in on_road:
                    watched[name] = on_road[name]
            if (roads := [*map(road_of, watched)]) != [*watched.values()]:
                for (name, seen_on), road in [*zip(watched.items(), roads, strict=True)]:
                    if road != seen_on and road in self._edge_index:  # Lanes inside junctions are not edges.
                        self._enter(name, road, now_s, traffic)
            for name in deadlines.get(now_s, ()):
                if self.trips[self._vehicle_index[name]].outcome is None:
                    outcome = Outcome.TIMED_OUT if name in on_road else Outcome.NEVER_INSERTED
                    self._end(name, outcome, now_s, traffic)
                    sumo.vehicle.remove(name)
            if xy_m is not None and on_road:
                vehicles = [self._vehicle_index[name] for name in on_road]
                xy_m[now_s - settings.warmup_s, vehicles] = [*map(position_of, on_road)]
        return now_s

    def _note_leavers(
        self, arrived: Sequence[str], teleported: Sequence[str], now_s: int, traffic: Traffic
    ) -> None:
        on_road = self._on_road
        for name in teleported:
            if name in on_road:
                self._end(name, Outcome.TELEPORTED, now_s, traffic)
                if name not in arrived:
                    self._sumo.vehicle.remove(name)
        for name in arrived:
            if name in on_road:
                trip = self.trips[self._vehicle_index[name]]
                # SUMO also says "arrived" of a vehicle that ran off the end of a route still being chosen.
                if there := not self._driver or trip.route[-1] == self._scenario.destination:
                    trip.entered_s += [now_s] * (len(trip.route) - len(trip.entered_s))
                self._end(name, Outcome.ARRIVED if there else Outcome.TELEPORTED, now_s, traffic)

    def _enter(self, name: str, road: str, now_s: int, traffic: Traffic) -> None:
        vehicle, edge, scenario = self._vehicle_index[name], self._edge_index[road], self._scenario
        route, entered_s = self.trips[vehicle].route, self.trips[vehicle].entered_s
        if entered_s and not self._driver:
            route.append(edge)
        at = route.index(edge, len(entered_s))
        entered_s += [now_s] * (at + 1 - len(entered_s))  # A short edge may be crossed within a step.
        self._on_road[name] = road
        del self._watched[name]
        if edge == scenario.destination:
            return
        self._watch_from[now_s + scenario.least_crossing_s[edge]].append(name)
        settled, roads = len(route), scenario.roads
        ahead_m = sum(roads.length_m[later] for later in route[at + 1 :]) if settled > at + 1 else 0.0
        while self._driver and ahead_m <= scenario.lookahead_m and route[-1] != scenario.destination:
            route.append(roads.turns[route[-1]][self._driver.turn(vehicle, route[-1], traffic)])
            ahead_m += roads.length_m[route[-1]]
        if len(route) > settled:
            self._set_route(name, [self._edges[later] for later in route[at:]])

    def _end(self, name: str, outcome: Outcome, now_s: int, traffic: Traffic) -> None:
        vehicle = self._vehicle_index[name]
        trip = self.trips[vehicle]
        trip.outcome, trip.ended_s = outcome, now_s
        self._unfinished -= 1
        self._watched.pop(name, None)
        if self._on_road.pop(name, None):
            trip.time_loss_s = self._sumo.vehicle.getTimeLoss(name)
            trip.waiting_s = self._sumo.vehicle.getAccumulatedWaitingTime(name)
            if self._driver and trip.edges[-1] != self._scenario.destination:
                self._driver.cut_off(vehicle, trip.edges[-1], traffic)


def summarise(trips: Sequence[Trip], trip_limit_s: int) -> dict[str, float]:
    """Means over trips. A failed trip is charged the whole limit, so that it never looks fast."""
    outcomes = [trip.outcome for trip in trips]
    inserted = [trip for trip in trips if trip.entered_s]
    times_s = [t.ended_s - t.scheduled_s if t.outcome is Outcome.ARRIVED else trip_limit_s for t in trips]
    return {
        "travel_time_s": float(np.mean(times_s)),
        "arrival_rate": outcomes.count(Outcome.ARRIVED) / len(trips),
        "time_loss_s": float(np.mean([trip.time_loss_s for trip in inserted] or np.nan)),
        "waiting_time_s": float(np.mean([trip.waiting_s for trip in inserted] or np.nan)),
        "teleported": outcomes.count(Outcome.TELEPORTED),
        "never_inserted": outcomes.count(Outcome.NEVER_INSERTED),
    }
