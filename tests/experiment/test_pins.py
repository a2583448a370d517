"""Sample keys and outputs. If an output changes, raise its revision, and then pin the new key and output.

A key that changes alone discards users' cached work for nothing. The outputs are those that do not depend
on the processor's rounding.
"""

import hashlib

import numpy as np
import pytest

from fleetveil.experiment.plan import Plan
from fleetveil.privacy import accounting
from fleetveil.privacy.protocol import MECHANISMS
from fleetveil.radio.link import LINKS, Drive, Message
from fleetveil.tasks.routing import Routing
from fleetveil.tasks.task import World
from fleetveil.traffic import drivers
from fleetveil.traffic.demand import assign_origins, evaluation_demands
from fleetveil.traffic.episode import Episode
from tests.privacy.fleet import parties

MECHANISM_PINS = {
    "none": ("fc2104fca56a", "aaea05b588ed", "inf"),
    "laplace": ("cb471170e6cc", "759a6f29291f", "115.52"),
    "gaussian": ("f40036f81186", "48163b3e9031", "22.075"),
    "ldp_fl": ("32520b01e897", "00ec84061e5d", "137.39"),
    "cpq": ("157d12490c2a", "87e2ea56ab37", "inf"),
    "cpq_lambda": ("9b61467f6762", "56a2344faca3", "192.36"),
    "stratified": ("de41f61474c7", "d0bcef47f3ff", "291.89"),
}
LINK_PINS = {"ns3": ("3a72e82b62fa", 8, 2.9953), "replay": ("e58308543a21", 9, 3.3099)}
ROUTING_PIN = (455, "0.0062", 79.7)


def key(*overrides):
    [cell] = Plan.make("cell", overrides).cells
    return cell.name.rpartition("-")[2]


def mechanism_pin(name):
    mechanism, client = MECHANISMS[name](), parties(5, 64)[2]
    decoded = mechanism.reconstruct(client.public, mechanism.encode(client, np.linspace(-0.03, 0.03, 64)))
    output = hashlib.sha256(np.round(decoded.astype(float), 5).tobytes()).hexdigest()[:12]
    epsilon = accounting.account(mechanism.claim(client.public), 3, 3)["eps_run"]
    return key(f"mechanism={name}", "link=ideal", "attack=origin"), output, f"{epsilon:.5g}"


def link_pin(name, site, simulator):
    scenario = simulator.scenario
    episode = Episode(simulator, evaluation_demands(scenario)[0], drivers.FastestPath(scenario))
    messages = [Message(vehicle, vehicle % 2 == 0, bytes(40_000)) for vehicle in range(10)]
    attempts = LINKS[name]().open(site)(messages, Drive(episode.track, 1, 1)).attempts
    return key(f"link={name}"), len(attempts), round(sum(attempt.airtime_s for attempt in attempts), 4)


def routing_pin(simulator):
    fleet = Routing(episodes=3, batch=8).open(
        World(10, 1, 0, None, simulator, assign_origins(simulator.scenario, 0))
    )
    steps = fleet.train(1)["gradient_steps"]
    moved = float(np.abs(fleet.models - fleet.initial_model).mean())
    return steps, f"{moved:.2g}", round(drivers.baselines(simulator)["sumo_rerouting"]["travel_time_s"], 2)


@pytest.mark.parametrize("name", MECHANISM_PINS)
def test_mechanisms(name):
    assert mechanism_pin(name) == MECHANISM_PINS[name]


@pytest.mark.parametrize("name", LINK_PINS)
def test_links(name, request, simulate):
    assert link_pin(name, request.getfixturevalue(f"{name}_site"), simulate(vehicles=10)) == LINK_PINS[name]


def test_traffic_and_learning(simulate):
    assert routing_pin(simulate(vehicles=10)) == ROUTING_PIN
