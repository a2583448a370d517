"""What a task is: an initial model, training for every client, and an evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fleetveil.errors import InputError
from fleetveil.files import content_digest
from fleetveil.registry import Component, Registry
from fleetveil.traffic.drivers import FastestPath
from fleetveil.traffic.episode import Driver
from fleetveil.traffic.roads import Roads
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator


@dataclass(frozen=True)
class World:
    """What a task's fleet is built from."""

    clients: int
    rounds: int
    seed: int
    data: Path | None = None  # The folder that `Task.prepare` filled.
    simulator: Simulator | None = None  # There when the task drives, or the link is a radio.
    origins: list[int] = field(default_factory=list)


class Fleet(ABC):
    """The clients' private side. A model is a flat float32 vector."""

    initial_model: np.ndarray  # Every client holds it from the start.
    models: np.ndarray  # (clients, parameters), as they are now.
    weights: np.ndarray | None = None  # Each client's in the mean, known to the RSU. None weighs all alike.

    def adopt(self, client: int, model: np.ndarray) -> None:
        """The client has verified a new global model."""
        self.models[client] = model

    @abstractmethod
    def train(self, round_: int) -> dict[str, float]:
        """Trains every client from the model that it holds. Returns figures for the round's row."""

    @abstractmethod
    def evaluate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        """Utility on the test data, when each client uses the global model given for it."""

    @abstractmethod
    def validate(self, models: Sequence[np.ndarray]) -> dict[str, float]:
        """The same on validation data, with a `score` that is higher for a better model."""

    def state(self) -> dict[str, np.ndarray]:
        """All that a checkpoint must hold."""
        return {"models": self.models}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.models[...] = state["models"]

    def driver(self, scenario: Scenario) -> Driver:
        """How the vehicles drive while they talk to the RSU."""
        return FastestPath(scenario)


class Task(Component):
    drives: ClassVar[bool] = False  # It needs the scenario even on the ideal link.
    usual_strategy: ClassVar[str] = "fedavg"

    @abstractmethod
    def parameters(self, roads: Roads | None) -> int:
        """The model's size, known without training. `roads` are there if the task drives."""

    @abstractmethod
    def open(self, world: World) -> Fleet:
        """Heavy libraries are imported here, and not where the task is defined."""

    def key(self) -> dict[str, Any]:
        """A field called `data` is a path. It is keyed by its content, upstream, in `data_key`."""
        return {name: value for name, value in super().key().items() if name != "data"}

    def usual(self, own_map: bool) -> dict[str, Any]:
        """Its own defaults for other keys, such as `federation.clients`."""
        return {}

    def check(self, clients: int) -> list[str]:
        """Raises `InputError` at planning if its data cannot be used. Returns what the user should know."""
        return []

    def download_key(self) -> dict[str, Any] | None:
        """What `download` would fetch, if anything must be."""
        return None

    def download(self, folder: Path) -> None:
        """Runs on the submitting host."""

    def data_key(self) -> dict[str, Any] | None:
        """All that `prepare` depends on, files' content included. None if there is nothing to prepare.

        By default that is every setting, if there is a `data` path, and the content at that path.
        """
        if not (data := getattr(self, "data", None)):
            return None
        if not (path := Path(data)).exists():
            raise InputError(f"task.data: {path} does not exist. Name a file or a folder.")
        return {"content": _content(path), "settings": self.key()}

    def prepare(self, folder: Path, downloaded: Path | None) -> None:
        """Fills a folder that every cell with the same `data_key` shares."""

    def blocks(self, roads: Roads | None) -> list[int]:
        """The sizes of the model's layers or other parts, in order, which an attacker knows."""
        return [self.parameters(roads)]

    def round_s(self, clients: int, parameters: int) -> float:
        """A rough time for a round's training and evaluation on one core, for the estimates."""
        return 1.0


@cache
def _content(path: Path) -> str:
    return content_digest(file for file in [path, *path.rglob("*")] if file.is_file())


TASKS = Registry[Task]("task")
