"""Background traffic, cut into episodes: SUMO's random trips, or the user's own demand."""

import copy
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from fleetveil.errors import InputError, RunError
from fleetveil.traffic import programs, xml_file
from fleetveil.traffic.demand import EVALUATION_SEEDS, TRAINING_BACKGROUNDS, VALIDATION_BACKGROUNDS
from fleetveil.traffic.roads import NETWORK, build_network
from fleetveil.traffic.scenario import Scenario

_TRIPS, _ROUTES = "all.trips.xml", "all.rou.xml"


def build_background(scenario: Scenario) -> None:
    folder, settings = scenario.folder, scenario.settings
    tests = {seed: [f"evaluation-{seed}.rou.xml"] for seed, _ in EVALUATION_SEEDS}
    others = [f"training-{at}.rou.xml" for at in range(TRAINING_BACKGROUNDS)]
    others += [f"validation-{at}.rou.xml" for at in range(VALIDATION_BACKGROUNDS)]
    if settings.demand:
        _route(Path(settings.demand), folder)
        _cut(folder, settings.horizon_s, [*(name for [name] in tests.values()), *others], repeat=True)
        return
    for seed, names in [*tests.items(), (0, others)]:
        # One long run for many episodes, since starting randomTrips costs more than an episode.
        programs.run(
            "randomTrips.py",
            *("-n", NETWORK, "-o", _TRIPS, "-r", _ROUTES, "--seed", seed, "--validate"),
            *("--end", settings.horizon_s * len(names), "--period", settings.background_period_s),
            folder=folder,
        )
        _cut(folder, settings.horizon_s, names, repeat=False)


@cache
def check_demand(map_: str, demand: str) -> None:
    """Raises `InputError` at planning unless SUMO can route all of it."""
    with tempfile.TemporaryDirectory() as folder:
        build_network(map_, Path(folder))
        _route(Path(demand), Path(folder))


def _route(demand: Path, folder: Path) -> None:
    """Turns trips and flows into vehicles with routes, in order of departure."""
    content = xml_file.read(demand, "scenario.demand")[1]
    if not re.search(rb"<(vehicle|trip|flow)\s", content):
        raise InputError(f"scenario.demand: {demand} holds no vehicle, trip or flow. Name a .rou.xml file.")
    (folder / _TRIPS).write_bytes(content)
    try:
        programs.run(
            "duarouter",
            *("-n", NETWORK, "-r", _TRIPS, "-o", _ROUTES, "--alternatives-output", "NUL", "--unsorted-input"),
            *("--skip-new-routes", "--xml-validation", "never", "--xml-validation.net", "never"),
            folder=folder,
        )
    except RunError as error:
        raise InputError(f"scenario.demand: {demand} does not fit the map. Mend it. {error}") from None


def _cut(folder: Path, horizon_s: int, names: Sequence[str], repeat: bool) -> None:
    """With `repeat`, time starts at the first departure, and the whole stretches that there are recur."""
    routes = ElementTree.parse(folder / _ROUTES).getroot()
    types = [element for element in routes if element.tag.startswith("vType")]
    timed = [v for v in routes.iterfind("vehicle") if v.attrib["depart"].replace(".", "").isdecimal()]
    vehicles = sorted(timed, key=lambda vehicle: float(vehicle.attrib["depart"]))
    departures_s = [float(vehicle.attrib["depart"]) for vehicle in vehicles]
    start_s = min(departures_s, default=0.0) * repeat
    count = max(int((max(departures_s, default=0) - start_s) / horizon_s + 0.05), 1) if repeat else len(names)
    episodes = [ElementTree.Element("routes") for _ in range(min(count, len(names)))]
    for episode in episodes:
        episode.extend(copy.deepcopy(types))
    for number, (vehicle, depart_s) in enumerate(zip(vehicles, departures_s, strict=True)):
        at, offset_s = divmod(depart_s - start_s, horizon_s)
        if at < len(episodes):
            vehicle.set("depart", f"{offset_s:.2f}")
            vehicle.set("id", str(number))  # So that none shares a name with a learning vehicle.
            # These refer to stops, lines and zones, which lie in files that are not loaded.
            vehicle[:] = [part for part in vehicle if part.tag != "stop" or "lane" in part.attrib]
            episodes[int(at)].append(vehicle)
    for at, name in enumerate(names):
        ElementTree.ElementTree(episodes[at % len(episodes)]).write(folder / name)
    (folder / _TRIPS).unlink()
    (folder / _ROUTES).unlink()
