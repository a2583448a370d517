"""Background traffic, cut into episodes: SUMO's random trips, or the user's own demand."""

import copy
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

from fleetveil.errors import InputError, RunError
from fleetveil.traffic import programs, xml_file
from fleetveil.traffic.demand import EVALUATION_SEEDS, TRAINING_BACKGROUNDS, VALIDATION_BACKGROUNDS
from fleetveil.traffic.roads import NETWORK, build_network
from fleetveil.traffic.scenario import Scenario

_TRIPS = "all.trips.xml"
_ROUTES = "all.rou.xml"
_NEARLY_WHOLE = 0.05  # A stretch of the user's demand counts as whole if it lacks only this share.


def build_background(scenario: Scenario) -> None:
    """Write a route file for each evaluation, training and validation episode into the scenario's folder."""
    evaluation = {seed: f"evaluation-{seed}.rou.xml" for seed, _ in EVALUATION_SEEDS}
    training = [f"training-{number}.rou.xml" for number in range(TRAINING_BACKGROUNDS)]
    validation = [f"validation-{number}.rou.xml" for number in range(VALIDATION_BACKGROUNDS)]
    if scenario.settings.demand:
        _route(Path(scenario.settings.demand), scenario.folder)
        _cut(scenario, [*evaluation.values(), *training, *validation], repeat=True)
        return
    for seed, name in evaluation.items():
        _write_random_trips(scenario, [name], seed)
    _write_random_trips(scenario, training + validation, seed=0)


def _write_random_trips(scenario: Scenario, names: Sequence[str], seed: int) -> None:
    """Fill all these files from one long run, since starting randomTrips costs more than an episode."""
    settings = scenario.settings
    programs.run(
        "randomTrips.py",
        *("-n", NETWORK, "-o", _TRIPS, "-r", _ROUTES, "--seed", seed, "--validate"),
        *("--end", settings.horizon_s * len(names), "--period", settings.background_period_s),
        folder=scenario.folder,
    )
    _cut(scenario, names, repeat=False)


@cache
def check_demand(map_: str, demand: str) -> None:
    """Raise `InputError` at planning unless SUMO can route all of the demand on the map."""
    with tempfile.TemporaryDirectory() as folder:
        build_network(map_, Path(folder))
        _route(Path(demand), Path(folder))


def _route(demand: Path, folder: Path) -> None:
    """Turn trips and flows into vehicles with routes, in order of departure."""
    _, content = xml_file.read(demand, "scenario.demand")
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


def _cut(scenario: Scenario, names: Sequence[str], repeat: bool) -> None:
    """Cut the routed vehicles into stretches of one episode, and write a stretch to each named file.

    With `repeat`, time starts at the first departure, and the whole stretches that there are recur.
    """
    folder = scenario.folder
    horizon_s = scenario.settings.horizon_s
    routes = ElementTree.parse(folder / _ROUTES).getroot()
    vehicle_types = [element for element in routes if element.tag.startswith("vType")]
    vehicles = sorted(filter(_departs_by_the_clock, routes.iterfind("vehicle")), key=_departure_s)

    start_s = 0.0
    stretches = len(names)
    if repeat and vehicles:
        start_s = _departure_s(vehicles[0])
        whole_stretches = int((_departure_s(vehicles[-1]) - start_s) / horizon_s + _NEARLY_WHOLE)
        stretches = min(max(whole_stretches, 1), len(names))

    episodes = [ElementTree.Element("routes") for _ in range(stretches)]
    for episode in episodes:
        episode.extend(copy.deepcopy(vehicle_types))
    for number, vehicle in enumerate(vehicles):
        stretch, offset_s = divmod(_departure_s(vehicle) - start_s, horizon_s)
        if stretch < stretches:
            vehicle.set("depart", f"{offset_s:.2f}")
            vehicle.set("id", str(number))  # So that none shares a name with a learning vehicle.
            # A stop that names no lane refers to a bus stop or the like, in a file that is not loaded.
            vehicle[:] = [part for part in vehicle if part.tag != "stop" or "lane" in part.attrib]
            episodes[int(stretch)].append(vehicle)

    for name, episode in zip(names, cycle(episodes)):
        ElementTree.ElementTree(episode).write(folder / name)
    (folder / _TRIPS).unlink()
    (folder / _ROUTES).unlink()


def _departs_by_the_clock(vehicle: ElementTree.Element) -> bool:
    """Return whether the departure is a time, and not a word such as `triggered`."""
    return vehicle.attrib["depart"].replace(".", "").isdecimal()


def _departure_s(vehicle: ElementTree.Element) -> float:
    return float(vehicle.attrib["depart"])
