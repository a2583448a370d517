"""Builds the round loop's parts from a config."""

from collections.abc import Sequence

from fleetveil.crypto import signatures
from fleetveil.experiment.schema import Config
from fleetveil.federation.drives import Drives
from fleetveil.federation.group import Group
from fleetveil.federation.loop import Federation
from fleetveil.federation.post import Post
from fleetveil.radio.link import Carrier
from fleetveil.traffic.demand import assign_origins
from fleetveil.traffic.simulator import Simulator


def assemble(
    config: Config, simulator: Simulator, carrier: Carrier, groups: Sequence[Sequence[int]] = ()
) -> Federation:
    """Without `groups`, all clients form one."""
    seed, rounds, clients = config.seed, config.federation.rounds, config.federation.clients
    origins = assign_origins(simulator.scenario, seed)
    fleet = config.task.open(simulator, origins, rounds, seed)
    return Federation(
        fleet,
        config.mechanism,
        Post(signatures.scheme(config.signature), clients, carrier, Drives(simulator, origins, fleet, seed)),
        [
            Group(number, members, fleet.initial_model, config.strategy.open(), rounds, seed)
            for number, members in enumerate(groups or [range(clients)])
        ],
    )
