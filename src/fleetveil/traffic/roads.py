"""A road network as cars see it: edges by index, and the turns between them."""

import heapq
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetveil.errors import InputError, RunError
from fleetveil.traffic import programs, xml_file

NETWORK = "map.net.xml"
_BUNDLED = Path(__file__).parent / "maps"
BUNDLED_MAPS = sorted(path.name.removesuffix(".nod.xml") for path in _BUNDLED.glob("*.nod.xml"))

Point = tuple[float, float]


@dataclass(frozen=True)
class Roads:
    edges: list[str]
    length_m: list[float]
    speed_m_s: list[float]
    shapes: list[list[Point]]  # Of each edge's first lane.
    turns: list[list[int]]  # The edges that follow each edge, from right to left.
    junctions: dict[str, Point]
    lanes: list[int]  # That cars may use.
    green_lanes: list[list[float]]  # For each turn: its lanes, each counted by its share of green time.

    def crossing_s(self, edge: int) -> float:
        return self.length_m[edge] / self.speed_m_s[edge]

    def free_flow_s(self, destination: int) -> list[float]:
        """Seconds from the start of each edge to the end of the destination, or infinity."""
        before: list[list[int]] = [[] for _ in self.edges]
        for edge, turns in enumerate(self.turns):
            for following in turns:
                before[following].append(edge)
        seconds = [math.inf] * len(self.edges)
        frontier = [(0.0, destination)]
        while frontier:
            after, edge = heapq.heappop(frontier)
            if math.isinf(seconds[edge]):
                seconds[edge] = after + self.crossing_s(edge)
                for earlier in before[edge]:
                    heapq.heappush(frontier, (seconds[edge], earlier))
        return seconds

    def fastest_route(self, origin: int, free_flow_s: list[float]) -> list[int]:
        route = [origin]
        while free_flow_s[route[-1]] > self.crossing_s(route[-1]):
            route.append(min(self.turns[route[-1]], key=free_flow_s.__getitem__))
        return route

    def open_turns(self, free_flow_s: list[float]) -> list[list[int]]:
        """With negative rewards a dead end would be a shortcut, so turns into one are not offered."""
        return [[at for at, to in enumerate(turns) if math.isfinite(free_flow_s[to])] for turns in self.turns]


def source_files(map_: str) -> list[Path]:
    return sorted(_BUNDLED.glob(f"{map_}.*.xml")) if map_ in BUNDLED_MAPS else [Path(map_)]


def build_network(map_: str, folder: Path) -> None:
    """Puts a bundled map, or the user's SUMO network or OpenStreetMap extract, in `folder`."""
    if map_ not in BUNDLED_MAPS:
        _import_map(Path(map_), folder)
        return
    for source in source_files(map_):
        shutil.copyfile(source, folder / source.name)
    programs.run(
        "netconvert",
        *("-n", f"{map_}.nod.xml", "-e", f"{map_}.edg.xml", "-x", f"{map_}.con.xml", "-o", NETWORK),
        *("--no-internal-links", "--no-turnarounds", "--offset.disable-normalization"),
        *("--xml-validation", "never"),
        folder=folder,
    )


def _import_map(path: Path, folder: Path) -> None:
    root, content = xml_file.read(path, "scenario.map")
    if root == "net":
        (folder / NETWORK).write_bytes(content)
        return
    if root != "osm":
        raise InputError(
            f"scenario.map: {path} holds <{root}>, and not a network. Name a SUMO .net.xml or an .osm file."
        )
    (extract := folder / "map.osm.xml").write_bytes(content)
    try:
        programs.run(
            "netconvert",
            *("--osm-files", extract.name, "-o", NETWORK, "--keep-edges.by-vclass", "passenger"),
            *("--geometry.remove", "--ramps.guess", "--junctions.join", "--no-turnarounds.except-deadend"),
            *("--tls.guess-signals", "--tls.discard-simple", "--tls.join", "--xml-validation", "never"),
            folder=folder,
        )
    except RunError as error:
        raise InputError(f"scenario.map: {path} gives no road network. Export it again. {error}") from None
    extract.unlink()


def read_roads(folder: Path, map_: str) -> Roads:
    import sumolib

    try:
        net = sumolib.net.readNet(str(folder / NETWORK), withLatestPrograms=True)
    except Exception as error:  # sumolib lets through whatever its parser raises.
        raise InputError(f"scenario.map: {map_} is not a SUMO network ({error}). Name a .net.xml.") from error
    edges = [edge for edge in net.getEdges() if edge.allows("passenger")]
    if not edges:
        raise InputError(f"scenario.map: {map_} has no edge for cars. Name a .net.xml made by netconvert.")
    index = {edge: at for at, edge in enumerate(edges)}
    lanes = [[lane for lane in edge.getLanes() if lane.allows("passenger")] for edge in edges]
    # A turn counts only if a connection that cars may use joins two lanes that cars may use.
    onward = [
        {to: own for to, own in edge.getAllowedOutgoing("passenger").items() if to in index} for edge in edges
    ]
    return Roads(
        edges=[edge.getID() for edge in edges],
        length_m=[edge.getLength() for edge in edges],
        speed_m_s=[max(max(lane.getSpeed() for lane in own), 0.1) for own in lanes],
        shapes=[own[0].getShape() for own in lanes],
        turns=[[index[to] for to in turns] for turns in onward],
        junctions={node.getID(): node.getCoord() for node in net.getNodes()},
        lanes=[len(own) for own in lanes],
        green_lanes=[[_green_lanes(net, own) for own in turns.values()] for turns in onward],
    )


def _green_lanes(net: Any, connections: list[Any]) -> float:
    shares = {}
    for connection in connections:
        plans = (
            net.getTLSSecure(connection.getTLSID()).getPrograms().values() if connection.getTLSID() else ()
        )
        phases, at = [phase for plan in plans for phase in plan.getPhases()], connection.getTLLinkIndex()
        red_s = sum(phase.duration for phase in phases if phase.state[at : at + 1] in ("r", "y", "u"))
        shares[connection.getFromLane()] = 1 - red_s / max(sum(phase.duration for phase in phases), 1)
    return float(sum(shares.values()))
