from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fleetveil.tasks.routing.metrics import ROUTING_METRICS
from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.observation import Observer, PerTurn, WholeMap
from fleetveil.tasks.task import TASKS, Fleet, Task, World
from fleetveil.traffic.roads import Roads


@TASKS.register
class Routing(Task):
    """Each vehicle learns to choose its turns, with its own Q-network, target network and replay."""

    name = "routing"
    revision = 1
    drives = True
    declared_metrics = ROUTING_METRICS
    offers = frozenset({"q_network"})

    observation: Literal["map", "turns"] = "map"
    """The paper's state, which grows with the map; or features of each turn, the default on your own map."""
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

    def usual(self, own_map: bool) -> dict[str, Any]:
        if self.observation == "map" and ("observation" in self.model_fields_set or not own_map):
            return {}
        compact = {
            "observation": "turns",
            "hidden": [32, 32],
            "episodes": 3,
            "learning_rate": 5e-3,
            "discount": 0.7,
        }
        return {"federation.rounds": 20, **{f"task.{key}": value for key, value in compact.items()}}

    def network(self, roads: Roads | None) -> Network:
        inputs, outputs = (
            WholeMap.sizes(roads) if roads and self.observation == "map" else PerTurn.sizes(roads)
        )
        return Network((inputs, *self.hidden, outputs))

    def observer(self, roads: Roads, destination: int) -> Observer:
        if self.observation == "map":
            return WholeMap(roads, destination, self.position_scale)
        return PerTurn(roads, destination)

    def exploration(self, round_: int, rounds: int) -> float:
        progress = min((round_ - 1) / (self.exploration_share * rounds), 1.0)
        return 1 - (1 - self.exploration_floor) * progress

    def parameters(self, roads: Roads | None) -> int:
        return self.network(roads).parameters

    def blocks(self, roads: Roads | None) -> list[int]:
        return [(inputs + 1) * outputs for inputs, outputs in pairwise(self.network(roads).widths)]

    def round_s(self, clients: int, parameters: int) -> float:
        return self.episodes * 0.05 * clients / 50 * parameters / 29_653

    def open(self, world: World) -> Fleet:
        from fleetveil.tasks.routing.fleet import RoutingFleet

        return RoutingFleet(self, world)
