"""The server update: what a strategy is, and the built-in ones, which give Flower's results."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.errors import InputError
from fleetveil.registry import Component, Registry

State = dict[str, np.ndarray]

_SINGLE_UPDATES = {
    "single_updates": "a mechanism whose updates the RSU can read one by one, and not only their sum"
}


class Strategy(Component):
    """A rule by which the RSU makes the next global model."""

    @abstractmethod
    def update(
        self, round_: int, model: np.ndarray, updates: np.ndarray, weights: np.ndarray, state: State
    ) -> np.ndarray:
        """Return the next global model, given a row and a weight for each decoded update.

        Whatever must last until the next round goes into `state`, which is checkpointed.
        """

    def least_updates(self) -> int:
        """Return the number of updates that `update` needs. With fewer, the global model stays."""
        return 1

    def proximal_mu(self) -> float:
        """Return how strongly the clients' steps are pulled towards the global model."""
        return 0.0


STRATEGIES = Registry[Strategy]("strategy")


class Server:
    """One group's strategy, and the state that the strategy keeps between rounds."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._state: State = {}

    def update(self, round_: int, model: np.ndarray, updates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the group's next global model."""
        if len(updates) < self._strategy.least_updates():
            return model
        # Groups share their first model, and the updates are measured afterwards, so neither may change.
        read_only_updates = updates.view()
        read_only_updates.flags.writeable = False
        returned = self._strategy.update(round_, model.copy(), read_only_updates, weights, self._state)
        if np.shape(returned) != model.shape:
            raise InputError(
                f"strategy={self._strategy.name}: update must return the next model, a vector of "
                f"{len(model)} values. What it returned has the shape {np.shape(returned)}."
            )
        self._state = {name: self._as_stored(name, value) for name, value in self._state.items()}
        return np.array(returned, dtype=np.float32)

    def state(self) -> State:
        """Return all that a checkpoint must hold."""
        return self._state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._state = dict(state)

    def _as_stored(self, name: object, value: object) -> np.ndarray:
        """Return the value as a checkpoint would give it back, so that a resumed run rounds alike."""
        is_numeric = isinstance(value, int | float | np.generic | np.ndarray)
        if not isinstance(name, str) or not is_numeric or np.asarray(value).dtype.hasobject:
            raise InputError(
                f"strategy={self._strategy.name}: state[{name!r}] cannot be checkpointed. Keep only "
                "NumPy arrays and numbers in it, under names that are strings."
            )
        return np.array(value, order="C")


class _ThroughFlower:
    """Implements `Strategy.update` with one of Flower's strategies.

    This module is the only user of Flower's internal `Metadata`, and of its optimisers' attributes.
    """

    flower_class: ClassVar[str]

    def flower_arguments(self) -> dict[str, float]:
        """Return the settings under the names that Flower's class gives them."""
        return {}

    def optimiser_state(self, flower: Any) -> State:
        """Return what Flower's object carries from one round to the next."""
        return {}

    def restore_optimiser(self, flower: Any, state: State) -> None:
        """Give a new Flower object the `optimiser_state` of the last round, which is empty in the first."""

    def update(
        self, round_: int, model: np.ndarray, updates: np.ndarray, weights: np.ndarray, state: State
    ) -> np.ndarray:
        from flwr.app import Array, ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict
        from flwr.serverapp import strategy as flower_strategies

        logging.getLogger("flwr").setLevel(logging.ERROR)
        # The link decides who takes part, so Flower samples nobody.
        flower = getattr(flower_strategies, self.flower_class)(
            fraction_train=0.0, fraction_evaluate=0.0, **self.flower_arguments()
        )
        self.restore_optimiser(flower, state)
        flower.configure_train(round_, ArrayRecord({"model": Array(model)}), ConfigRecord(), None)

        replies = []
        for node, (update, weight) in enumerate(zip(updates, weights.tolist(), strict=True), start=1):
            arrays = ArrayRecord({"model": Array(model + update)})
            content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": weight})})
            metadata = Metadata(
                run_id=0,
                message_id="",
                src_node_id=node,
                dst_node_id=0,
                reply_to_message_id="",
                group_id=str(round_),
                created_at=0.0,
                ttl=1.0,
                message_type="train",
            )
            replies.append(Message(content=content, metadata=metadata))  # type: ignore[call-overload]

        aggregated, _ = flower.aggregate_train(round_, replies)
        if aggregated is None:
            return model
        state.update(self.optimiser_state(flower))
        return aggregated["model"].numpy()


@STRATEGIES.register
class FedAvg(_ThroughFlower, Strategy):
    """The mean of the models that were decoded (CPQ eq. 26), weighted as the task says."""

    name = "fedavg"
    flower_class: ClassVar = "FedAvg"

    def update(
        self, round_: int, model: np.ndarray, updates: np.ndarray, weights: np.ndarray, state: State
    ) -> np.ndarray:
        """Return Flower's result, bit for bit. Packing each model into its messages would take far longer."""
        total_weight = sum(weights.tolist())
        mean = np.zeros(len(model), np.result_type(model, updates))
        for update, weight in zip(updates, weights.tolist(), strict=True):
            mean += (model + update) * (weight / total_weight)
        return mean


@STRATEGIES.register
class FedProx(FedAvg):
    """FedAvg, with clients whose loss also counts the distance from the global model (Li et al., 2020)."""

    name = "fedprox"
    needs: ClassVar = {"local_steps": "clients that take several steps: task=har, table, or a task.model"}

    mu: float = Field(default=0.1, gt=0)
    """A client's loss gains μ/2 times the squared distance from the round's global model."""

    def proximal_mu(self) -> float:
        return self.mu


@STRATEGIES.register
class FedAvgM(_ThroughFlower, Strategy):
    """The mean update, taken as a step of SGD with momentum."""

    name = "fedavgm"
    flower_class: ClassVar = "FedAvgM"

    learning_rate: float = Field(default=1.0, gt=0)
    """The server's optimiser has this learning rate."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """The server's optimiser has this momentum."""

    def flower_arguments(self) -> dict[str, float]:
        return {"server_learning_rate": self.learning_rate, "server_momentum": self.momentum}

    def optimiser_state(self, flower: Any) -> State:
        # Flower steps from its own copy of the model, which is float64 if the decoded updates are.
        state = {"current_arrays": flower.current_arrays["model"].numpy()}
        if flower.momentum_vector is not None:
            state["momentum_vector"] = flower.momentum_vector[0]
        return state

    def restore_optimiser(self, flower: Any, state: State) -> None:
        from flwr.app import Array, ArrayRecord

        if "current_arrays" in state:
            flower.current_arrays = ArrayRecord({"model": Array(state["current_arrays"])})
        if "momentum_vector" in state:
            flower.momentum_vector = [state["momentum_vector"]]


@STRATEGIES.register
class FedAdam(_ThroughFlower, Strategy):
    """The mean update, taken as a step of Adam with Flower's bias correction, which Reddi et al. lack."""

    name = "fedadam"
    flower_class: ClassVar = "FedAdam"

    learning_rate: float = Field(default=0.01, gt=0)
    """The server's optimiser has this learning rate."""
    beta_1: float = Field(default=0.9, ge=0, lt=1)
    """The first moment of the server's optimiser decays by this factor β₁ in each round."""
    beta_2: float = Field(default=0.99, ge=0, lt=1)
    """The second moment of the server's optimiser decays by this factor β₂ in each round."""
    tau: float = Field(default=1e-3, gt=0)
    """This constant τ is added to the root of the second moment, before that divides the step."""

    def flower_arguments(self) -> dict[str, float]:
        return {"eta": self.learning_rate, "beta_1": self.beta_1, "beta_2": self.beta_2, "tau": self.tau}

    def optimiser_state(self, flower: Any) -> State:
        return {"m_t": flower.m_t["model"], "v_t": flower.v_t["model"]}

    def restore_optimiser(self, flower: Any, state: State) -> None:
        if state:
            flower.m_t = {"model": state["m_t"]}
            flower.v_t = {"model": state["v_t"]}


@STRATEGIES.register
class FedYogi(FedAdam):
    """The mean update, taken as a step of Yogi (Reddi et al., 2021)."""

    name = "fedyogi"
    flower_class: ClassVar = "FedYogi"


@STRATEGIES.register
class FedMedian(_ThroughFlower, Strategy):
    """Each parameter's median over the models that were decoded."""

    name = "fedmedian"
    flower_class: ClassVar = "FedMedian"
    needs: ClassVar = _SINGLE_UPDATES


@STRATEGIES.register
class FedTrimmedAvg(_ThroughFlower, Strategy):
    """Each parameter's mean over the models that were decoded, without its extremes."""

    name = "fedtrimmedavg"
    flower_class: ClassVar = "FedTrimmedAvg"
    needs: ClassVar = _SINGLE_UPDATES

    trim: float = Field(default=0.2, ge=0, lt=0.5)
    """This share of a parameter's values is cut from each end before their mean is taken."""

    def flower_arguments(self) -> dict[str, float]:
        return {"beta": self.trim}


@STRATEGIES.register
class Krum(_ThroughFlower, Strategy):
    """The one model that lies nearest to its nearest neighbours (Blanchard et al., 2017)."""

    name = "krum"
    flower_class: ClassVar = "Krum"
    needs: ClassVar = _SINGLE_UPDATES

    tolerated: int = Field(default=1, ge=1)
    """The rule withstands this number f of dishonest clients. `krum` needs 2f + 3 updates in a round, and
    `bulyan` needs 4f + 3."""

    def least_updates(self) -> int:
        return 2 * self.tolerated + 3

    def flower_arguments(self) -> dict[str, float]:
        return {"num_malicious_nodes": self.tolerated}


@STRATEGIES.register
class Bulyan(Krum):
    """A mean around the median of the models that Krum ranks best (El Mhamdi et al., 2018)."""

    name = "bulyan"
    flower_class: ClassVar = "Bulyan"

    def least_updates(self) -> int:
        return 4 * self.tolerated + 3
