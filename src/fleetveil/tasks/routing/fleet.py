"""The routing fleet: episodes in one shared simulation, each followed by its gradient steps."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fleetveil.streams import stream
from fleetveil.tasks.routing.learner import Learner
from fleetveil.tasks.routing.observation import Observer
from fleetveil.tasks.routing.replay import Replay, Transitions
from fleetveil.tasks.routing.settings import Routing
from fleetveil.tasks.task import Fleet, World
from fleetveil.traffic import drivers
from fleetveil.traffic.demand import random_demand
from fleetveil.traffic.episode import Driver, Episode, Traffic, Trip
from fleetveil.traffic.scenario import Scenario


@dataclass(frozen=True)
class Greedy(Driver):
    observer: Observer
    q_values: Callable[[np.ndarray, np.ndarray], np.ndarray]
    models: Sequence[np.ndarray]  # By vehicle.

    def turn(self, vehicle: int, edge: int, traffic: Traffic) -> int:
        if len(turns := self.observer.turns[edge]) == 1:
            return next(iter(turns.values()))
        return turns[self.best(vehicle, edge, self.observer.state(edge, traffic))]

    def best(self, vehicle: int, edge: int, state: np.ndarray) -> int:
        values = self.q_values(self.models[vehicle], state).tolist()
        return max(self.observer.turns[edge], key=values.__getitem__)


@dataclass
class Memory:
    """One vehicle's decisions in one trip."""

    turns: int = 0  # Made so far, forced ones included.
    places: list[int] = field(default_factory=list)  # Of the decisions in the route.
    states: list[np.ndarray] = field(default_factory=list)
    actions: list[int] = field(default_factory=list)
    last_state: np.ndarray | None = None  # Where the trip was cut off.


class Explorer(Driver):
    """ε-greedy, and remembers what each vehicle saw and did."""

    def __init__(self, greedy: Greedy, exploration: float, rngs: Sequence[np.random.Generator]) -> None:
        self._greedy, self._observer = greedy, greedy.observer
        self._exploration, self._rngs = exploration, rngs
        self.memories = [Memory() for _ in rngs]

    def turn(self, vehicle: int, edge: int, traffic: Traffic) -> int:
        memory, turns, rng = self.memories[vehicle], self._observer.turns[edge], self._rngs[vehicle]
        memory.turns += 1
        if not self._observer.decides(edge):
            return next(iter(turns.values()))
        state = self._observer.state(edge, traffic)
        if len(turns) == 1 or rng.random() < self._exploration:
            action = [*turns][int(rng.random() * len(turns))]
        else:
            action = self._greedy.best(vehicle, edge, state)
        memory.places.append(memory.turns - 1)
        memory.states.append(state)
        memory.actions.append(action)
        return turns[action]

    def cut_off(self, vehicle: int, edge: int, traffic: Traffic) -> None:
        self.memories[vehicle].last_state = self._observer.state(edge, traffic)


def _learner(task: Routing) -> type[Learner]:
    if task.learner == "torch":
        from fleetveil.tasks.routing.torch_learner import TorchLearner

        return TorchLearner
    from fleetveil.tasks.routing.fused_learner import FusedLearner

    return FusedLearner


class RoutingFleet(Fleet):
    def __init__(self, task: Routing, world: World) -> None:
        assert world.simulator is not None
        self._task, self._simulator, self._origins = task, world.simulator, world.origins
        self._rounds, self._seed = world.rounds, world.seed
        self._scenario = scenario = world.simulator.scenario
        network = task.network(scenario.roads)
        self._observer = task.observer(scenario.roads, scenario.destination)
        self.initial_model = network.initial_model(stream(world.seed, "initial model"))
        self.learner = _learner(task)(task, network, self.initial_model, world.clients)
        self.models = self.learner.online
        self._own_policies = self._greedy(list(self.models))
        self._replays = [Replay(task.replay, network.widths[0], network.widths[-1]) for _ in world.origins]
        self._masks = np.zeros((len(scenario.open_turns), network.widths[-1]))
        if task.mask_target:
            for edge, turns in enumerate(self._observer.turns):
                if turns and edge != scenario.destination:
                    self._masks[edge] = -np.inf
                    self._masks[edge, [*turns]] = 0

    def adopt(self, client: int, model: np.ndarray) -> None:
        self.learner.adopt(client, model)

    def driver(self, scenario: Scenario) -> Driver:
        return self._own_policies

    def evaluate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        return drivers.evaluate(self._simulator, self._greedy(models))

    def validate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        figures = drivers.evaluate(self._simulator, self._greedy(models), validation=True)
        return {**figures, "score": -figures["travel_time_s"]}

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
                if not (learned := self.transitions(trip, explorer.memories[vehicle])):
                    continue
                replay = self._replays[vehicle]
                replay.add(learned)
                if (steps := min(len(learned.actions), replay.stored - task.batch + 1)) > 0:
                    batches = sampling[vehicle].integers(len(replay), size=(steps, task.batch))
                    self.learner.learn(vehicle, replay, batches)
                    total_steps += steps
        return {"exploration": exploration, "gradient_steps": total_steps}

    def transitions(self, trip: Trip, memory: Memory) -> Transitions | None:
        """CPQ eq. 22 and 23. A trip that was cut off ends in a transition that is not terminal."""
        task, route, entered_s = self._task, trip.route, trip.entered_s
        # A turn that was settled ahead, on an edge that the vehicle never reached, teaches nothing.
        if not (count := bisect_left(memory.places, len(entered_s))):
            return None
        places, states = memory.places[:count], memory.states[:count]
        edges = [*(route[place] for place in places), route[len(entered_s) - 1]]
        times_s, discounts = [entered_s[place] for place in places], [task.discount] * count
        if memory.last_state is None:
            times_s, states, discounts[-1] = [*times_s, entered_s[-1]], [*states, states[-1]], 0.0
        else:
            times_s, states = [*times_s, trip.ended_s], [*states, memory.last_state]
        penalties_s = (0.0, task.second_visit_penalty_s, task.later_visit_penalty_s)
        visits, rewards, progress_s = {route[0]: 1}, [], self._observer.progress_s
        for at, place in enumerate(places):
            before = visits.get(route[place + 1], 0)
            visits[route[place + 1]] = before + 1
            cost_s = times_s[at + 1] - times_s[at] + penalties_s[min(before, 2)]
            rewards.append((progress_s(edges[at], edges[at + 1]) - cost_s) / task.reward_scale_s)
        seen = np.array(states)
        return Transitions(
            seen[:-1],
            np.array(memory.actions[:count]),
            np.array(rewards),
            np.array(discounts),
            seen[1:],
            self._masks[edges[1:]],
        )

    def _greedy(self, models: Sequence[np.ndarray]) -> Greedy:
        return Greedy(self._observer, self.learner.q_values, models)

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
