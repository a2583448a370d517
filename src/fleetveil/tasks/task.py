"""What a task is: an initial model, training for every client, and an evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from fleetveil.registry import Component, Registry
from fleetveil.traffic.drivers import FastestPath
from fleetveil.traffic.episode import Driver
from fleetveil.traffic.roads import Roads
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator


class Fleet(ABC):
    """The clients' private side. A model is a flat float32 vector."""

    initial_model: np.ndarray  # Every client holds it from the start.
    models: np.ndarray  # (clients, parameters), as they are now.

    @abstractmethod
    def adopt(self, client: int, model: np.ndarray) -> None:
        """The client has verified a new global model."""

    @abstractmethod
    def train(self, round_: int) -> dict[str, float]:
        """Trains every client from the model that it holds. Returns figures for the round's row."""

    @abstractmethod
    def evaluate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        """Utility when each client uses the global model given for it."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """All that a checkpoint must hold."""

    @abstractmethod
    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...

    def driver(self, scenario: Scenario) -> Driver:
        """How the vehicles drive while they talk to the RSU."""
        return FastestPath(scenario)


class Task(Component):
    @abstractmethod
    def parameters(self, roads: Roads) -> int:
        """The model's size, known without training."""

    @abstractmethod
    def open(self, simulator: Simulator, origins: list[int], rounds: int, seed: int) -> Fleet:
        """Heavy libraries are imported here, and not where the task is defined."""


TASKS = Registry[Task]("task")
