"""The server update, through Flower's strategies."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fleetveil.registry import Component, Registry

# The link decides who takes part, so Flower samples nobody.
_NO_SAMPLING: dict[str, Any] = {"fraction_train": 0.0, "fraction_evaluate": 0.0}
_ROWS = {"single_updates": "a mechanism whose updates the RSU can read one by one, and not only their sum"}


class Strategy(Component):
    flower_class: ClassVar[str]

    @abstractmethod
    def arguments(self) -> dict[str, float]:
        """For Flower's class."""


STRATEGIES = Registry[Strategy]("strategy")


@STRATEGIES.register
class FedAvg(Strategy):
    """The mean of the models that were decoded (CPQ eq. 26), weighted as the task says."""

    name, flower_class = "fedavg", "FedAvg"

    def arguments(self) -> dict[str, float]:
        return {}


@STRATEGIES.register
class FedAvgM(Strategy):
    """That mean as a step of SGD with momentum."""

    name, flower_class = "fedavgm", "FedAvgM"

    learning_rate: float = Field(default=1.0, gt=0)
    """The server's."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """The server's."""

    def arguments(self) -> dict[str, float]:
        return {"server_learning_rate": self.learning_rate, "server_momentum": self.momentum}


@STRATEGIES.register
class FedAdam(Strategy):
    """That mean as a step of Adam (Reddi et al., 2021)."""

    name, flower_class = "fedadam", "FedAdam"

    learning_rate: float = Field(default=0.01, gt=0)
    """The server's."""
    beta_1: float = Field(default=0.9, ge=0, lt=1)
    """Decay of the first moment."""
    beta_2: float = Field(default=0.99, ge=0, lt=1)
    """Decay of the second moment."""
    tau: float = Field(default=1e-3, gt=0)
    """Added to the second moment's root."""

    def arguments(self) -> dict[str, float]:
        return {"eta": self.learning_rate, "beta_1": self.beta_1, "beta_2": self.beta_2, "tau": self.tau}


@STRATEGIES.register
class FedYogi(FedAdam):
    """That mean as a step of Yogi (Reddi et al., 2021)."""

    name, flower_class = "fedyogi", "FedYogi"


@STRATEGIES.register
class FedMedian(FedAvg):
    """Each parameter's median."""

    name, flower_class = "fedmedian", "FedMedian"
    needs: ClassVar = _ROWS


@STRATEGIES.register
class FedTrimmedAvg(Strategy):
    """Each parameter's mean without its extremes."""

    name, flower_class = "fedtrimmedavg", "FedTrimmedAvg"
    needs: ClassVar = _ROWS

    trim: float = Field(default=0.2, ge=0, lt=0.5)
    """The share cut from each end."""

    def arguments(self) -> dict[str, float]:
        return {"beta": self.trim}


class Server:
    """One group's Flower strategy. This is the only use of Flower's internal `Metadata` and attributes."""

    def __init__(self, strategy: Strategy) -> None:
        import logging

        from flwr.serverapp import strategy as flower

        logging.getLogger("flwr").setLevel(logging.ERROR)
        self._flower = getattr(flower, strategy.flower_class)(**_NO_SAMPLING, **strategy.arguments())

    def update(self, round_: int, model: np.ndarray, updates: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Hands Flower one reply for each row of updates."""
        from flwr.app import Array, ArrayRecord, ConfigRecord, Message, Metadata, MetricRecord, RecordDict

        def reply(at: int, update: np.ndarray, weight: float) -> Message:
            arrays = ArrayRecord({"model": Array(model + update)})
            content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": weight})})
            metadata = Metadata(0, "", at + 1, 0, "", str(round_), 0.0, 1.0, "train")
            return Message(content=content, metadata=metadata)  # type: ignore[call-overload]

        self._flower.configure_train(round_, ArrayRecord({"model": Array(model)}), ConfigRecord(), None)
        replies = list(map(reply, range(len(updates)), updates, weights.tolist()))
        arrays, _ = self._flower.aggregate_train(round_, replies)
        return model if arrays is None else arrays["model"].numpy().astype(np.float32)

    def state(self) -> dict[str, np.ndarray]:
        """The optimiser's moments."""
        held = {name: (getattr(self._flower, name, None) or {}).get("model") for name in ("m_t", "v_t")}
        [held["momentum_vector"]] = getattr(self._flower, "momentum_vector", None) or [None]
        return {name: value for name, value in held.items() if value is not None}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, value in state.items():
            setattr(self._flower, name, [value] if name == "momentum_vector" else {"model": value})
