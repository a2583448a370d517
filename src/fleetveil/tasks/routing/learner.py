"""What the two learners share: each vehicle's networks and Adam state, as rows of fleet-wide arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.replay import Replay
from fleetveil.tasks.routing.settings import RoutingSettings


class Learner(ABC):
    def __init__(
        self, settings: RoutingSettings, network: Network, initial_model: np.ndarray, vehicles: int
    ) -> None:
        self.settings = settings
        self.network = network
        self.online = np.tile(initial_model, (vehicles, 1))
        self.target = np.tile(initial_model, (vehicles, 1))
        self.adam_mean = np.zeros_like(self.online)
        self.adam_square = np.zeros_like(self.online)
        self.adam_steps = np.zeros(vehicles, dtype=np.int64)
        self.since_sync = np.zeros(vehicles, dtype=np.int64)  # Steps since the target was last updated.

    @abstractmethod
    def learn(self, vehicle: int, replay: Replay, batches: np.ndarray) -> None:
        """Take one DQN step (CPQ eq. 24 and 25) for each row of positions in the replay, in order."""

    @abstractmethod
    def q_values(self, model: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Return the Q-value of each action in one state."""

    def adopt(self, vehicle: int, model: np.ndarray) -> None:
        """Make this model the vehicle's own, and its target too."""
        self.online[vehicle] = model
        self.target[vehicle] = model
        self.since_sync[vehicle] = 0

    def state(self) -> dict[str, np.ndarray]:
        names = ("online", "target", "adam_mean", "adam_square", "adam_steps", "since_sync")
        return {name: getattr(self, name) for name in names}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, array in self.state().items():
            array[...] = state[name]
