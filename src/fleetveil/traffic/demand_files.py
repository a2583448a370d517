"""Reads the user's route files and additional files, and all that they include, as one demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from fleetveil import limits
from fleetveil.errors import InputError
from fleetveil.traffic import xml_file

VEHICLES = ("vehicle", "trip", "flow")
PASSENGERS = ("person", "personFlow", "container", "containerFlow")
STOPPING_PLACES = ("busStop", "trainStop", "containerStop", "parkingArea", "chargingStation")

_DEFINITIONS = ("vType", "vTypeDistribution", "route", "routeDistribution")
_DEPARTURES = (*VEHICLES, *PASSENGERS, "interval")
_INFRASTRUCTURE = (*STOPPING_PLACES, "taz", "tlLogic")
_DETECTORS = ("inductionLoop", "e1Detector", "laneAreaDetector", "e2Detector")  # A signal plan may read them.
# These act at times of day, which an episode does not keep, or would change the fleet's roads and routes.
_CONTROLS = ("rerouter", "variableSpeedSign", "calibrator", "vaporizer", "WAUT", "preference", "type")
_CONTENT = (*_DEFINITIONS, *_DEPARTURES, *_INFRASTRUCTURE, *_DETECTORS, *_CONTROLS, "stop", "param")
_MOST_FILES = 10_000
_KEY = "scenario.demand"


@dataclass(frozen=True)
class DemandFiles:
    """What the files hold, sorted by the way in which SUMO must be given it."""

    paths: list[Path]  # Every file that was read, in that order.
    routes: Element  # Types and routes, and then vehicles and passengers.
    infrastructure: Element  # Stopping places, districts and signal plans.
    controls: list[str]  # The tags of the traffic controls that are left out.


def read(paths: Sequence[str]) -> DemandFiles:
    """Return the demand in these files. Detectors' outputs, polygons and the like are dropped."""
    reader = _Reader()
    elements = [element for path in paths for element in reader.content(Path(path), including=())]
    routes = Element("routes")
    routes.extend(element for element in elements if element.tag in _DEFINITIONS)
    routes.extend(element for element in elements if element.tag in _DEPARTURES)
    if not any(element.tag in VEHICLES for element in routes.iter()):
        raise InputError(
            f"{_KEY}: {' and '.join(paths)} holds no vehicle, trip or flow. Name a .rou.xml file, or list "
            "the route files and additional files of a scenario, as in [cars.rou.xml,stops.add.xml]."
        )

    infrastructure = Element("additional")
    if any(element.tag == "tlLogic" for element in elements):
        for detector in elements:
            if detector.tag in _DETECTORS:
                detector.set("file", "NUL")
                infrastructure.append(detector)
    infrastructure.extend(element for element in elements if element.tag in _INFRASTRUCTURE)
    _drop_outputs(routes)
    _drop_outputs(infrastructure)
    controls = sorted({element.tag for element in elements if element.tag in _CONTROLS})
    return DemandFiles(reader.paths, routes, infrastructure, controls)


class _Reader:
    """Puts the content of each included file in the place of its `<include>`, as SUMO's parser does."""

    def __init__(self) -> None:
        self.paths: list[Path] = []
        self._bytes = 0

    def content(self, path: Path, including: tuple[Path, ...]) -> list[Element]:
        """Return the elements of a file. `including` is the chain of files that leads to it."""
        if path.resolve() in map(Path.resolve, including):
            raise InputError(f"{_KEY}: {path} includes itself. Remove the <include> from {including[-1]}.")
        if including and not path.is_file():
            raise InputError(f"{_KEY}: {including[-1]} includes {path}, which is no file. Mend its href.")
        _, text = xml_file.read(path, _KEY)
        self.paths.append(path)
        self._bytes += len(text)
        limits.check(len(self.paths), _MOST_FILES, f"The number of files in {_KEY}", "Check its includes.")
        limits.check(self._bytes, limits.MAP_BYTES, f"The number of bytes in {_KEY}", "Use a part of it.")

        root = xml_file.parse(text)
        for parent in [element for element in root.iter() if element.find("include") is not None]:
            parent[:] = [part for child in parent for part in self._expanded(child, (*including, path))]
        return list(_unwrapped(root))

    def _expanded(self, element: Element, including: tuple[Path, ...]) -> list[Element]:
        if element.tag != "include":
            return [element]
        return self.content(including[-1].parent / element.get("href", ""), including)


def _unwrapped(element: Element) -> Iterator[Element]:
    """Yield the content, whatever elements stand around it. SUMO takes no notice of those."""
    if element.tag in _CONTENT:
        yield element
    else:
        for child in element:
            yield from _unwrapped(child)


def _drop_outputs(root: Element) -> None:
    """Remove the parameters that would have each episode write files."""
    for parent in root.iterfind(".//param/.."):
        for parameter in parent.findall("param"):
            key = parameter.get("key", "")
            if key == "has.ssm.device" or key.rpartition(".")[2] in ("file", "output"):
                parent.remove(parameter)
