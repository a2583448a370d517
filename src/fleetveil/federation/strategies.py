"""The server update, through Flower's strategies."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from fleetveil.registry import Component, Registry

if TYPE_CHECKING:
    from flwr.serverapp.strategy import Strategy as FlowerStrategy


class Strategy(Component):
    @abstractmethod
    def open(self) -> "FlowerStrategy": ...


STRATEGIES = Registry[Strategy]("strategy")


@STRATEGIES.register
class FedAvg(Strategy):
    """The mean of the models that were decoded (CPQ eq. 26)."""

    name = "fedavg"
    revision = 1

    def open(self) -> "FlowerStrategy":
        import logging

        from flwr.serverapp import strategy

        logging.getLogger("flwr").setLevel(logging.ERROR)
        # The link decides who takes part, so Flower samples nobody.
        return strategy.FedAvg(fraction_train=0.0, fraction_evaluate=0.0)


def server_update(
    strategy: "FlowerStrategy", round_: int, model: np.ndarray, updates: np.ndarray
) -> np.ndarray:
    """Hands Flower one reply for each row of updates. This is the only use of its internal `Metadata`."""
    from flwr.app import Array, ArrayRecord, Message, MessageType, Metadata, MetricRecord, RecordDict

    replies = [
        Message(  # type: ignore[call-overload]
            content=RecordDict(
                {
                    "arrays": ArrayRecord({"model": Array(model + update)}),
                    "metrics": MetricRecord({"num-examples": 1}),
                }
            ),
            metadata=Metadata(
                run_id=0,
                message_id="",
                src_node_id=at + 1,
                dst_node_id=0,
                reply_to_message_id="",
                group_id=str(round_),
                created_at=0.0,
                ttl=1.0,
                message_type=MessageType.TRAIN,
            ),
        )
        for at, update in enumerate(updates)
    ]
    arrays, _ = strategy.aggregate_train(round_, replies)
    return model if arrays is None else arrays["model"].numpy().astype(np.float32)
