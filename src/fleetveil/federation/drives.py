"""The drives on which the fleet talks to the RSU, without learning."""

from fleetveil.federation.post import Exchange
from fleetveil.radio.link import Drive
from fleetveil.streams import simulator_seed, stream
from fleetveil.tasks.task import Fleet, World
from fleetveil.traffic.demand import random_demand
from fleetveil.traffic.drivers import FastestPath, RandomTurns
from fleetveil.traffic.episode import Driver, Episode, Trajectories


class Drives:
    def __init__(self, world: World, fleet: Fleet) -> None:
        self._world, self._fleet = world, fleet

    def __call__(self, exchange: Exchange, number: int) -> Drive:
        rng = stream(self._world.seed, f"drive {exchange.name}", exchange.round, number)
        radio_seed = simulator_seed(rng)

        def trajectories() -> Trajectories:
            simulator = self._world.simulator
            assert simulator is not None, "a link that asks for trajectories has a scenario"
            scenario = simulator.scenario
            demand = random_demand(scenario, self._world.origins, rng)
            # Set-up must reach everyone. An untrained policy may never pass the RSU, nor may a fastest path
            # on a small map, nor random turns on a large one.
            unlearned: Driver = RandomTurns(scenario, rng) if number % 2 else FastestPath(scenario)
            return Episode(
                simulator, demand, self._fleet.driver(scenario) if exchange.round else unlearned
            ).track()

        return Drive(trajectories, exchange.round, radio_seed)
