"""The ways of driving that a city's learning fleet is set against."""

from collections.abc import Mapping

from fleetveil.traffic.city.city import City
from fleetveil.traffic.city.day import Steering

# Each car starts on the map's route, and SUMO then replans it on the live speeds of the whole network.
REROUTING: Mapping[str, Mapping[str, str]] = {
    "rerouting_every_minute": {"device.rerouting.period": "60"},
    "rerouting_every_5_minutes": {"device.rerouting.period": "300"},
    # A threshold keeps cars from swinging between routes that are nearly as good.
    "rerouting_for_a_tenth": {"device.rerouting.period": "60", "device.rerouting.threshold.factor": "1.1"},
}
NAMES = ("free_flow", "map_only", "own_routes", *REROUTING)
# The four that are reported, of which the last is the best of `REROUTING`.
LABELS = {
    "free_flow": "free flow",
    "map_only": "map only",
    "own_routes": "the scenario's own routes",
    "rerouting": "SUMO's rerouting",
}


def steering(city: City, name: str) -> Steering:
    """Return how the fleet finds its way under one of `NAMES`."""
    if name == "free_flow":
        return Steering.along(city.links.shortest_routes(city.links.at_limit_s, city.trips))
    if name == "map_only":
        return Steering.along(city.map_only_routes)
    if name == "own_routes":
        return Steering()
    return Steering(city.map_only_routes, {"has.rerouting.device": "true", **REROUTING[name]})
