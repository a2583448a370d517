"""Builds the round loop's parts from a config."""

import math
from collections.abc import Sequence
from pathlib import Path

from fleetveil.crypto import signatures
from fleetveil.experiment.schema import Config
from fleetveil.federation.drives import Drives
from fleetveil.federation.group import Group, split
from fleetveil.federation.loop import Federation
from fleetveil.federation.post import Post
from fleetveil.federation.strategies import Server
from fleetveil.radio.link import Carrier
from fleetveil.streams import stream
from fleetveil.tasks.task import World
from fleetveil.traffic.demand import assign_origins
from fleetveil.traffic.simulator import Simulator


def assemble(
    config: Config,
    simulator: Simulator | None,
    carrier: Carrier,
    data: Path | None = None,
    groups: Sequence[tuple[int, ...]] = (),
) -> Federation:
    """Without `groups`, the config forms them."""
    seed, federation, trustees = config.seed, config.federation, config.mechanism.trustee_ids()
    origins = assign_origins(simulator.scenario, seed) if simulator else []
    world = World(federation.clients, federation.rounds, seed, data, simulator, origins)
    fleet, counted = config.task.open(world), federation.cryptography == "counted"
    return Federation(
        fleet,
        config.mechanism,
        Post(
            signature_scheme(config), [*range(federation.clients), *trustees], carrier, Drives(world, fleet)
        ),
        [
            Group(
                at,
                members,
                fleet.initial_model,
                Server(config.strategy),
                federation.rounds,
                seed,
                trustees,
                counted,
                federation.model_bits,
            )
            for at, members in enumerate(groups or _groups(config, world))
        ],
        federation.fraction,
        federation.drives,
    )


def signature_scheme(config: Config) -> signatures.Scheme:
    scheme = signatures.scheme(config.signature)
    return scheme.counted() if config.federation.cryptography == "counted" else scheme


def _groups(config: Config, world: World) -> list[tuple[int, ...]]:
    clients = stream(config.seed, "groups").permutation(world.clients).tolist()
    if config.federation.grouping == "zone" and world.simulator:
        scenario = world.simulator.scenario

        def zone(client: int) -> tuple[int, float]:
            start = scenario.roads.shapes[world.origins[client]][0]
            distance_m, nearest = min((math.dist(start, site), at) for at, site in enumerate(scenario.rsus))
            return nearest, distance_m

        clients.sort(key=zone)
    return split(clients, config.federation.group_size)
