"""A road network as cars see it: edges by index, and the turns between them."""

import gzip
import heapq
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from fleetveil.errors import InputError
from fleetveil.traffic import programs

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
                seconds[edge] = after + self.length_m[edge] / self.speed_m_s[edge]
                for earlier in before[edge]:
                    heapq.heappush(frontier, (seconds[edge], earlier))
        return seconds


def source_files(map_: str) -> list[Path]:
    return sorted(_BUNDLED.glob(f"{map_}.*.xml")) if map_ in BUNDLED_MAPS else [Path(map_)]


def build_network(map_: str, folder: Path) -> None:
    """Puts a bundled map, or the user's SUMO network, in `folder`."""
    if map_ not in BUNDLED_MAPS:
        content = Path(map_).read_bytes()
        (folder / NETWORK).write_bytes(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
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


def read_roads(folder: Path, map_: str) -> Roads:
    import sumolib

    try:
        net = sumolib.net.readNet(str(folder / NETWORK))
    except Exception as error:  # sumolib lets through whatever its parser raises.
        raise InputError(f"scenario.map: {map_} is not a SUMO network ({error}). Name a .net.xml.") from error
    edges = [edge for edge in net.getEdges() if edge.allows("passenger")]
    if not edges:
        raise InputError(f"scenario.map: {map_} has no edge for cars. Name a .net.xml made by netconvert.")
    index = {edge: at for at, edge in enumerate(edges)}
    return Roads(
        edges=[edge.getID() for edge in edges],
        length_m=[edge.getLength() for edge in edges],
        speed_m_s=[edge.getSpeed() for edge in edges],
        shapes=[edge.getLane(0).getShape() for edge in edges],
        turns=[[index[to] for to in edge.getAllowedOutgoing("passenger")] for edge in edges],
        junctions={node.getID(): node.getCoord() for node in net.getNodes()},
    )
