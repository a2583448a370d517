from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.task import TASKS, Fleet, Task
from fleetveil.traffic.roads import Roads
from fleetveil.traffic.simulator import Simulator


@TASKS.register
class Routing(Task):
    """Each vehicle learns to choose its turns, with its own Q-network, target network and replay."""

    name = "routing"
    revision = 1
    offers = frozenset({"q_network"})

    episodes: int = Field(default=10, ge=1)
    """Training episodes a round."""
    hidden: list[Annotated[int, Field(ge=1)]] = Field(default=[150, 100], min_length=1)
    """Widths of the hidden ReLU layers."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Of Adam."""
    batch: int = Field(default=32, ge=1)
    """Transitions a gradient step. Steps begin once this many are stored."""
    discount: float = Field(default=0.99, ge=0, le=1)
    """γ."""
    huber: float = Field(default=1.0, gt=0)
    """Threshold of the Huber loss."""
    replay: int = Field(default=5000, ge=1)
    """Transitions that a vehicle keeps."""
    target_sync_steps: int = Field(default=50, ge=1)
    """Gradient steps between target updates. A new global model updates the target too."""
    exploration_floor: float = Field(default=0.05, ge=0, le=1)
    """The share of random turns falls linearly from 1 to this."""
    exploration_share: float = Field(default=0.8, gt=0, le=1)
    """The share of the rounds over which it falls."""
    second_visit_penalty_s: float = Field(default=20.0, ge=0)
    """κ₂."""
    later_visit_penalty_s: float = Field(default=50.0, ge=0)
    """κ₃."""
    reward_scale_s: float = Field(default=100.0, gt=0)
    """Rewards are seconds divided by this."""
    position_scale: float = Field(default=1.0, gt=0)
    """The vehicle's position spans ± this in the state. More makes a short run learn sooner."""
    learner: Literal["fused", "torch"] = "fused"
    """PyTorch with autograd, or the same steps in one compiled kernel, which is several times faster."""
    mask_target: bool = True
    """Leave impossible turns out of the Bellman target. The paper does not."""

    @model_validator(mode="after")
    def _replay_holds_a_batch(self) -> Self:
        if self.replay < self.batch:
            raise ValueError("replay must be at least batch")
        return self

    def network(self, roads: Roads) -> Network:
        return Network((3 * len(roads.edges) + 4, *self.hidden, max(map(len, roads.turns))))

    def exploration(self, round_: int, rounds: int) -> float:
        progress = min((round_ - 1) / (self.exploration_share * rounds), 1.0)
        return 1 - (1 - self.exploration_floor) * progress

    def parameters(self, roads: Roads) -> int:
        return self.network(roads).parameters

    def open(self, simulator: Simulator, origins: list[int], rounds: int, seed: int) -> Fleet:
        from fleetveil.tasks.routing.fleet import RoutingFleet

        return RoutingFleet(self, simulator, origins, rounds, seed)
