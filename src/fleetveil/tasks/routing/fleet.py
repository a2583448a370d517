"""The routing fleet: episodes in one shared simulation, each followed by its gradient steps."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fleetveil.streams import stream
from fleetveil.tasks.routing.learner import Learner
from fleetveil.tasks.routing.observation import Observer
from fleetveil.tasks.routing.replay import Replay, Transitions
from fleetveil.tasks.routing.settings import Routing
from fleetveil.tasks.task import Fleet
from fleetveil.traffic import drivers
from fleetveil.traffic.demand import random_demand
from fleetveil.traffic.episode import Driver, Episode, Traffic, Trip
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator


@dataclass(frozen=True)
class Greedy(Driver):
    observer: Observer
    open_turns: list[list[int]]
    q_values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    models: Sequence[np.ndarray]  # By vehicle.

    def turn(self, vehicle: int, edge: int, traffic: Traffic) -> int:
        if len(turns := self.open_turns[edge]) == 1:
            return turns[0]
        return self.best(vehicle, edge, self.observer.state(edge, traffic.counts_and_speeds()))

    def best(self, vehicle: int, edge: int, state: np.ndarray) -> int:
        values = self.q_values(self.models[vehicle], state).tolist()
        return max(self.open_turns[edge], key=values.__getitem__)


class Explorer(Driver):
    """ε-greedy, and remembers what each vehicle saw and did."""

    def __init__(self, greedy: Greedy, exploration: float, rngs: Sequence[np.random.Generator]) -> None:
        self._greedy, self._exploration, self._rngs = greedy, exploration, rngs
        self.states: list[list[np.ndarray]] = [[] for _ in rngs]
        self.actions: list[list[int]] = [[] for _ in rngs]

    def turn(self, vehicle: int, edge: int, traffic: Traffic) -> int:
        self.cut_off(vehicle, edge, traffic)
        turns, rng = self._greedy.open_turns[edge], self._rngs[vehicle]
        if len(turns) == 1 or rng.random() < self._exploration:
            action = turns[int(rng.random() * len(turns))]
        else:
            action = self._greedy.best(vehicle, edge, self.states[vehicle][-1])
        self.actions[vehicle].append(action)
        return action

    def cut_off(self, vehicle: int, edge: int, traffic: Traffic) -> None:
        self.states[vehicle].append(self._greedy.observer.state(edge, traffic.counts_and_speeds()))


def _learner(task: Routing) -> type[Learner]:
    if task.learner == "torch":
        from fleetveil.tasks.routing.torch_learner import TorchLearner

        return TorchLearner
    from fleetveil.tasks.routing.fused_learner import FusedLearner

    return FusedLearner


class RoutingFleet(Fleet):
    def __init__(
        self, task: Routing, simulator: Simulator, origins: list[int], rounds: int, seed: int
    ) -> None:
        self._task, self._simulator, self._origins = task, simulator, origins
        self._rounds, self._seed = rounds, seed
        self._scenario = scenario = simulator.scenario
        network = task.network(scenario.roads)
        self._observer = Observer(scenario.roads, scenario.destination, task.position_scale)
        self.initial_model = network.initial_model(stream(seed, "initial model"))
        self.learner = _learner(task)(task, network, self.initial_model, len(origins))
        self.models = self.learner.online
        self._own_policies = self._greedy(list(self.models))
        self._replays = [Replay(task.replay, network.widths[0], network.widths[-1]) for _ in origins]
        self._masks = np.zeros((len(scenario.open_turns), network.widths[-1]))
        if task.mask_target:
            for edge, turns in enumerate(scenario.open_turns):
                if turns and edge != scenario.destination:
                    self._masks[edge] = -np.inf
                    self._masks[edge, turns] = 0

    def adopt(self, client: int, model: np.ndarray) -> None:
        self.learner.adopt(client, model)

    def driver(self, scenario: Scenario) -> Driver:
        return self._own_policies

    def evaluate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        return drivers.evaluate(self._simulator, self._greedy(models))

    def train(self, round_: int) -> dict[str, float]:
        task, vehicles = self._task, range(len(self._origins))
        exploration = task.exploration(round_, self._rounds)
        exploring = [stream(self._seed, "exploration", vehicle, round_) for vehicle in vehicles]
        sampling = [stream(self._seed, "replay", vehicle, round_) for vehicle in vehicles]
        traffic = stream(self._seed, "training traffic", round_)
        total_steps = 0
        for _ in range(task.episodes):
            explorer = Explorer(self._own_policies, exploration, exploring)
            demand = random_demand(self._scenario, self._origins, traffic)
            for vehicle, trip in enumerate(Episode(self._simulator, demand, explorer).run()):
                if not (actions := explorer.actions[vehicle]):
                    continue
                replay = self._replays[vehicle]
                replay.add(self.transitions(trip, explorer.states[vehicle], actions))
                if (steps := min(len(actions), replay.stored - task.batch + 1)) > 0:
                    batches = sampling[vehicle].integers(len(replay), size=(steps, task.batch))
                    self.learner.learn(vehicle, replay, batches)
                    total_steps += steps
        return {"exploration": exploration, "gradient_steps": total_steps}

    def transitions(self, trip: Trip, states: list[np.ndarray], actions: list[int]) -> Transitions:
        """CPQ eq. 22 and 23. A trip that was cut off ends in a transition that is not terminal."""
        task, edges, times_s = self._task, trip.edges, trip.entered_s
        discounts = [task.discount] * len(actions)
        if edges[-1] == self._scenario.destination:
            states, discounts[-1] = [*states, states[-1]], 0.0
        else:
            edges, times_s = [*edges, edges[-1]], [*times_s, trip.ended_s]
        penalties_s = (0.0, task.second_visit_penalty_s, task.later_visit_penalty_s)
        visits, rewards = Counter(edges[:1]), []
        for edge, action, (entered_s, left_s) in zip(edges, actions, pairwise(times_s), strict=False):
            chosen = self._scenario.roads.turns[edge][action]
            rewards.append(-(left_s - entered_s + penalties_s[min(visits[chosen], 2)]) / task.reward_scale_s)
            visits[chosen] += 1
        seen = np.array(states)
        return Transitions(
            seen[:-1],
            np.array(actions),
            np.array(rewards),
            np.array(discounts),
            seen[1:],
            self._masks[edges[1:]],
        )

    def _greedy(self, models: Sequence[np.ndarray]) -> Greedy:
        return Greedy(self._observer, self._scenario.open_turns, self.learner.q_values, models)

    def state(self) -> dict[str, np.ndarray]:
        return {
            **self.learner.state(),
            "stored": np.array([replay.stored for replay in self._replays]),
            **{f"replay_{at}": replay.rows[: len(replay)] for at, replay in enumerate(self._replays)},
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.learner.restore(state)
        for at, (replay, stored) in enumerate(zip(self._replays, state["stored"].tolist(), strict=True)):
            replay.stored = stored
            replay.rows[: len(replay)] = state[f"replay_{at}"]
