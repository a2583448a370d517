"""What the defences mean for a cell: where its RSUs stand, what is refused, and what has no effect."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from fleetveil.attacks.origin import Origin
from fleetveil.attacks.origin.city import zones
from fleetveil.config.city import siting_routes
from fleetveil.config.schema import Config
from fleetveil.errors import InputError
from fleetveil.federation.defences import DEFENCES, KEYS_OF_DISCRETION
from fleetveil.privacy.aggregators.noisy_sum import NoisySum
from fleetveil.privacy.mechanisms.unfederated import Unfederated
from fleetveil.privacy.protocol import LocalMechanism, Mechanism, Upload
from fleetveil.radio import alike_siting
from fleetveil.radio.alike_siting import Choice, Passes
from fleetveil.radio.discretion import Discretion
from fleetveil.traffic.city import contents
from fleetveil.traffic.city.contents import Excerpt
from fleetveil.traffic.scenario import preview

MOST_SITES = 12
_MOST_ROUTES = 4000  # This bounds the work in a large city.


def alike_sites(config: Config, most: int = MOST_SITES) -> Choice:
    """Return the junctions that the origins of this cell pass most alike."""
    scenario = config.scenario
    rules = config.defence.discretion(config.link, scenario.is_city)
    if scenario.is_city:
        return _in_a_city(Excerpt.of(scenario), config.federation.clients, rules, most)
    scenario.check()
    return _on_a_map(scenario.map, tuple(scenario.origins), scenario.destination, rules, most)


@cache
def _in_a_city(excerpt: Excerpt, vehicles: int, rules: Discretion, most: int) -> Choice:
    links = contents.read(excerpt).links
    routes = siting_routes(excerpt, vehicles)
    routes = routes[:: len(routes) // _MOST_ROUTES + 1]
    homes_m = np.array([links.shapes[route[0]][0] for route in routes])
    home_zones = zones.of_homes(homes_m, Origin().zones).tolist()
    return alike_siting.choose(Passes.of_routes(links, routes, home_zones, links.junctions, rules), most)


@cache
def _on_a_map(map_: str, origins: tuple[str, ...], destination: str, rules: Discretion, most: int) -> Choice:
    roads = preview(map_)
    free_flow_s = roads.free_flow_s(roads.edges.index(destination))
    routes = [roads.fastest_route(roads.edges.index(origin), free_flow_s) for origin in origins]
    passes = Passes.of_routes(roads, routes, range(len(routes)), roads.junctions, rules)
    return alike_siting.choose(passes, most)


def check(config: Config) -> list[str]:
    """Raise `InputError` if a defence does not fit the cell. Otherwise return what its user should know."""
    if not isinstance(config.mechanism, Unfederated):
        _check_mechanism(config)
        _check_attacks(config)
    return list(_notes(config))


def _check_mechanism(config: Config) -> None:
    mechanism = config.mechanism
    others = "choose a mechanism with one upload and no set-up, such as ldp_fl or split"
    if config.defence.pseudonyms and (reason := _need_of_identity(mechanism)):
        raise InputError(
            f"mechanism={mechanism.name} needs a lasting identity: {reason}. Set defence.pseudonyms=false, "
            f"or {others}."
        )
    if config.defence.relay and not _can_be_relayed(mechanism):
        raise InputError(
            f"mechanism={mechanism.name} needs whoever decodes it to know who took part, which the relay "
            f"hides. Set defence.relay=false, or {others}."
        )


def _need_of_identity(mechanism: Mechanism) -> str | None:
    if mechanism.setup_phases():
        return "its set-up agrees on keys among named vehicles, and they serve for the whole run"
    if any(phase.by != "trustees" and not isinstance(phase, Upload) for phase in mechanism.round_phases()):
        return "besides the upload, it has letters to or from named vehicles"
    return None


def _can_be_relayed(mechanism: Mechanism) -> bool:
    if isinstance(mechanism, NoisySum):
        return True
    if not isinstance(mechanism, LocalMechanism):
        return False
    return len(mechanism.round_phases()) == 1 and mechanism.prompt() is None


def _check_attacks(config: Config) -> None:
    defence = config.defence_in_training
    if not (defence and defence.hides_senders and config.attacked):
        return
    for attack in config.attacks:
        if not attack.finds_senders:
            hiding = "defence.pseudonyms" if defence.pseudonyms else "defence.relay"
            raise InputError(
                f"attack={attack.name} takes the sender of each payload as known, and {hiding} hides it. "
                "Set attack=tracking, which has to find that out."
            )


def _notes(config: Config) -> Iterator[str]:
    defence = config.defence
    mechanism = config.mechanism
    if isinstance(mechanism, Unfederated) and defence.any_is_on:
        turned_on = ", ".join(f"defence.{name}" for name in DEFENCES if getattr(defence, name))
        yield f"mechanism={mechanism.name} uses no radio, so it ignores {turned_on}."
        return
    if defence.relay and isinstance(mechanism, NoisySum):
        yield (
            f"mechanism={mechanism.name} seals its uploads for its aggregators already, and they must verify "
            "each sender themselves. So defence.relay changes nothing there."
        )
    if defence.discreet and not config.link.needs_positions:
        yield f"link={config.link.name} has no contacts, so defence.discreet changes nothing there."
    if not defence.discreet:
        for key in defence.model_dump(exclude_defaults=True, include=set(KEYS_OF_DISCRETION)):
            yield f"defence.{key} applies only with defence.discreet=true."
