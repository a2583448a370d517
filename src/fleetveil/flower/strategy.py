"""The server's side."""

import copy
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy

from fleetveil.crypto.envelope import Rejected
from fleetveil.errors import InputError
from fleetveil.flower.messages import HEADER, MEMBER, PAYLOAD, Layers, flat, layers_of, model_in
from fleetveil.flower.plan import PrivacyPlan, as_plan

_log = logging.getLogger("flwr")


class PrivacyStrategy(Strategy):
    """Decodes the clients' payloads into models, and has another strategy sample and aggregate.

    That is by default FedAvg without evaluation on the clients. Clients weigh the same, unless all of them
    chose to send the same metrics with a weight among them.
    """

    def __init__(self, plan: PrivacyPlan, strategy: Strategy | None = None) -> None:
        self._plan = as_plan(plan)
        self._strategy = FedAvg(fraction_evaluate=0.0) if strategy is None else strategy
        self._sent: dict[int, tuple[str, Layers]] = {}
        self._ever_decoded = False

    def summary(self) -> None:
        _log.info("\t├──> Privacy plan: %s", self._plan._terms)
        self._strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        # A model or budget that cannot work fails here, before anyone trains.
        self._plan._calibration(sum(layer.size for layer in layers_of(arrays).values()))
        messages = list(self._strategy.configure_train(server_round, arrays, config, grid))
        contents = {id(message.content): message.content for message in messages}  # As a rule, only one.
        models = {at: model_in(content) for at, content in contents.items()}
        for content in contents.values():
            content[HEADER] = ConfigRecord({"plan": self._plan._terms, "round": server_round})
        self._sent = {message.metadata.dst_node_id: models[id(message.content)] for message in messages}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        decoded, failed, refusals, members = [], [], [], []
        for reply in replies:
            if reply.has_error():
                failed.append(reply)
                # Flower reports a client's exception as text, with its class.
                if InputError.__name__ in (reply.error.reason or ""):
                    refusals.append(reply.error.reason)
                continue
            try:
                decoded.append(self._decode(server_round, reply))
            except InputError as error:
                _log.warning("Left out: %s", error)
                refusals.append(str(error))
            else:
                members.append(str(reply.content.config_records[HEADER].get("member")))
        if self._plan._correlated and len(set(members)) < len(members):
            raise InputError(
                "Two clients have one member number, so they used the same thresholds and the bounds against "
                f"the server do not hold for them. Give each node its own {MEMBER}."
            )
        # Later on, a round without uploads must not cost the model that was trained so far.
        if refusals and not decoded and not self._ever_decoded:
            raise InputError(f"No upload of round {server_round} can be used. {refusals[0]}")
        self._ever_decoded |= bool(decoded)
        _weigh(decoded, getattr(self._strategy, "weighted_by_key", "num-examples"))
        return self._strategy.aggregate_train(server_round, decoded + failed)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._strategy.aggregate_evaluate(server_round, replies)

    def _decode(self, round_: int, reply: Message) -> Message:
        """The reply as the inner strategy expects it: with a model of the shapes and types that were sent."""
        node, content = f"Node {reply.metadata.src_node_id}", reply.content
        header = content.config_records.get(HEADER)
        packed = content.array_records.get(PAYLOAD, ArrayRecord()).get("payload")
        if header is None or packed is None:
            raise InputError(f"{node} sent no private upload. Its ClientApp needs PrivacyMod.")
        self._plan._require_same(header.get("plan"), node)
        if header.get("round") != round_ or reply.metadata.src_node_id not in self._sent:
            raise InputError(f"{node} sent an upload that round {round_} did not ask for.")
        key, model = self._sent.pop(reply.metadata.src_node_id)
        start = flat(model.values())
        mechanism = self._plan._calibrated(len(start))
        try:
            if len(packed.data) != mechanism.payload_bytes(len(start)):
                raise Rejected("malformed")
            with np.errstate(all="ignore"):
                update = mechanism.reconstruct(self._plan._public(len(start)), packed.data)
                layers = _shaped(start + update, model)
            if not all(np.isfinite(layer).all() for layer in layers.values()):
                raise Rejected("malformed")
        except Rejected:
            raise InputError(f"{node} sent a payload that does not decode to a finite model.") from None
        decoded = copy.copy(reply)
        decoded.content = RecordDict({name: content[name] for name in content.metric_records})
        decoded.content[key] = ArrayRecord({name: Array(layer) for name, layer in layers.items()})
        return decoded


def _shaped(values: np.ndarray, like: Layers) -> Layers:
    parts = np.split(values, np.cumsum([layer.size for layer in like.values()])[:-1])
    return {
        name: part.reshape(layer.shape).astype(layer.dtype)
        for (name, layer), part in zip(like.items(), parts, strict=True)
    }


def _weigh(replies: Sequence[Message], weight_key: str) -> None:
    """Leaves each reply the one MetricRecord, with a weight, that Flower's strategies insist on."""
    sent = [dict(reply.content.metric_records) for reply in replies]
    layouts = {tuple((name, frozenset(record)) for name, record in records.items()) for records in sent}
    alike = len(layouts) == 1 and len(sent[0]) == 1
    if not alike and any(sent):
        _log.warning("The clients did not all send one MetricRecord with the same keys, so none is used.")
    for reply, records in zip(replies, sent, strict=True):
        for name in records:
            del reply.content[name]
        kept: dict[str, Any] = dict(*records.values()) if alike else {}
        reply.content["fleetveil.metrics"] = MetricRecord({weight_key: 1} | kept)
