"""The drives on which the fleet talks to the RSU, without learning."""

from fleetveil.federation.post import Exchange
from fleetveil.radio.link import Drive
from fleetveil.streams import simulator_seed, stream
from fleetveil.tasks.task import Fleet
from fleetveil.traffic.demand import random_demand
from fleetveil.traffic.drivers import RandomTurns
from fleetveil.traffic.episode import Episode, Trajectories
from fleetveil.traffic.simulator import Simulator


class Drives:
    def __init__(self, simulator: Simulator, origins: list[int], fleet: Fleet, seed: int) -> None:
        self._simulator, self._origins, self._fleet, self._seed = simulator, origins, fleet, seed

    def __call__(self, exchange: Exchange, number: int) -> Drive:
        rng = stream(self._seed, f"drive {exchange.name}", exchange.round, number)
        radio_seed = simulator_seed(rng)

        def trajectories() -> Trajectories:
            scenario = self._simulator.scenario
            demand = random_demand(scenario, self._origins, rng)
            # An untrained greedy policy repeats one route, which may never pass the RSU. Set-up must
            # reach everyone, so until the first round the fleet explores.
            driver = self._fleet.driver(scenario) if exchange.round else RandomTurns(scenario, rng)
            return Episode(self._simulator, demand, driver).track()

        return Drive(trajectories, exchange.round, radio_seed)
