"""The config keys of the routing task, and the network, observer and schedule that they stand for."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fleetveil.registry import Neutral, Settings
from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.observation import Observer, PerTurn, RawWholeMap, WholeMap
from fleetveil.traffic.roads import Roads


class RoutingSettings(Settings):
    observation: Literal["map", "turns"] = "map"
    """What the Q-network sees: CPQ's state of the whole `map`, which grows with it, or features of the
    `turns` on offer, which is the default on your own map."""
    state: Annotated[Literal["scaled", "raw"], Neutral("scaled")] = "scaled"
    """Whether the state of the whole map is `scaled` to about ±1, or holds `raw` counts, speeds and metres,
    as CPQ's seems to."""
    episodes: int = Field(default=10, ge=1)
    """Number of training episodes in a round."""
    hidden: list[Annotated[int, Field(ge=1)]] = Field(default=[150, 100], min_length=1)
    """Widths of the Q-network's hidden ReLU layers."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Learning rate of each vehicle's Adam optimiser."""
    batch: int = Field(default=32, ge=1)
    """Number of transitions in a gradient step. Steps begin once this many are stored."""
    discount: float = Field(default=0.99, ge=0, le=1)
    """Discount factor γ of future rewards."""
    huber: float = Field(default=1.0, gt=0)
    """Threshold of the Huber loss, above which it is linear in the error."""
    replay: int = Field(default=5000, ge=1)
    """Number of transitions that a vehicle keeps in its replay buffer."""
    target_sync_steps: int = Field(default=50, ge=1)
    """Gradient steps between updates of the target network. A new global model updates it too."""
    exploration_floor: float = Field(default=0.05, ge=0, le=1)
    """Final share of random turns. The share falls linearly from 1 to this."""
    exploration_share: float = Field(default=0.8, gt=0, le=1)
    """Share of the rounds over which the share of random turns falls to its floor."""
    second_visit_penalty_s: float = Field(default=20.0, ge=0)
    """Penalty κ₂ for choosing an edge for the second time in a trip."""
    later_visit_penalty_s: float = Field(default=50.0, ge=0)
    """Penalty κ₃ for choosing an edge for the third time in a trip, and for each time after that."""
    reward_scale_s: float = Field(default=100.0, gt=0)
    """Travel time that is worth a reward of −1. With `turns` on your own map the default is 20."""
    position_scale: float = Field(default=1.0, gt=0)
    """Largest magnitude of the vehicle's coordinates in the state. More makes a short run learn sooner."""
    learner: Literal["fused", "torch"] = "fused"
    """What takes the gradient steps: `torch` with autograd, or one `fused` compiled kernel, which takes the
    same steps several times faster."""
    mask_target: bool = True
    """Whether impossible turns are left out of the Bellman target. CPQ leaves them in."""
    root_of_detour: Annotated[bool, Neutral(False)] = False
    """Whether `turns` shows the square root of each detour, so that small ones stand out. It does by default
    on your own map."""
    leave_loops: Annotated[bool, Neutral(False)] = False
    """Whether a vehicle that comes to an edge again takes the fastest path's turn there, except in training.
    It does by default with `turns` on your own map."""

    @model_validator(mode="after")
    def _replay_holds_a_batch(self) -> Self:
        if self.replay < self.batch:
            raise ValueError("replay must be at least batch")
        return self

    @model_validator(mode="after")
    def _raw_state_is_the_whole_map_unscaled(self) -> Self:
        if self.state == "raw" and self.observation == "turns":
            raise ValueError("state=raw needs observation=map, since the features of turns are always scaled")
        if self.state == "raw" and self.position_scale != 1:
            raise ValueError("state=raw scales nothing, so leave position_scale out")
        return self

    def network(self, roads: Roads | None) -> Network:
        """Return the layout of the Q-network on this map."""
        if roads and self.observation == "map":
            inputs, outputs = WholeMap.inputs_and_outputs(roads)
        else:
            inputs, outputs = PerTurn.INPUTS, PerTurn.TURNS
        return Network((inputs, *self.hidden, outputs))

    def observer(self, roads: Roads, destination: int) -> Observer:
        if self.state == "raw":
            return RawWholeMap(roads, destination)
        if self.observation == "map":
            return WholeMap(roads, destination, self.position_scale)
        return PerTurn(roads, destination, self.root_of_detour)

    def exploration(self, round_: int, rounds: int) -> float:
        """Return the share of random turns in this round."""
        progress = min((round_ - 1) / (self.exploration_share * rounds), 1.0)
        return 1 - (1 - self.exploration_floor) * progress
