"""The server's side: a Flower strategy that decodes the clients' payloads."""

import copy
import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy

from fleetveil.crypto.envelope import Rejected
from fleetveil.errors import InputError
from fleetveil.flower.messages import HEADER, MEMBER, PAYLOAD, arrays_in
from fleetveil.flower.model import Layers, Model, flat, layers_of
from fleetveil.flower.plan import PrivacyPlan, terms_of
from fleetveil.flower.terms import checked_names
from fleetveil.flower.variances import USUAL_VARIANCES, Variances

_log = logging.getLogger("flwr")


class PrivacyStrategy(Strategy):
    """Decodes the clients' payloads into models, and has another strategy sample and aggregate.

    That is by default FedAvg without evaluation on the clients. Clients weigh the same, unless all of them
    chose to send the same metrics with a weight among them.

    The other strategy trains only the federated arrays, since an average would turn integers into floats and
    infinities into NaN. `variances` names the arrays that are kept positive, with `*` for any text.
    """

    def __init__(
        self,
        plan: PrivacyPlan,
        strategy: Strategy | None = None,
        *,
        variances: Iterable[str] = USUAL_VARIANCES,
    ) -> None:
        self._terms = terms_of(plan)
        self._strategy = FedAvg(fraction_evaluate=0.0) if strategy is None else strategy
        self._variances = Variances(checked_names(variances, "variances"))
        self._arrays = ArrayRecord()  # The whole model at the start of the round.
        self._model = Model(federated={}, constant={})  # The same, in its parts.
        self._sent: dict[int, tuple[str, Layers]] = {}  # By node: the model that it has yet to answer.
        self._ever_decoded = False

    def summary(self) -> None:
        _log.info("\t├──> Privacy plan: %s", self._terms.text)
        self._strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        # A model or budget that cannot work fails here, before anyone trains.
        model = Model.of(arrays, self._terms.constants)
        self._terms.calibration(model.parameters)
        if model.constant.keys() != self._model.constant.keys():
            _log.info("These arrays are not federated, and keep their values: %s", ", ".join(model.constant))
        self._arrays = ArrayRecord(dict(arrays))
        self._model = model

        federated = ArrayRecord({name: arrays[name] for name in model.federated})
        messages = list(self._strategy.configure_train(server_round, federated, config, grid))
        contents = {id(message.content): message.content for message in messages}  # As a rule, only one.
        models = {}
        for identity, content in contents.items():
            model_name, sent = arrays_in(content)
            models[identity] = (model_name, layers_of(sent))
            content[model_name] = self._with_constants(sent)
            content[HEADER] = ConfigRecord({"plan": self._terms.text, "round": server_round})
        self._sent = {message.metadata.dst_node_id: models[id(message.content)] for message in messages}
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        decoded = []
        failed = []
        refusals = []
        members = []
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
        if self._terms.is_correlated and len(set(members)) < len(members):
            raise InputError(
                "Two clients have one member number, so they used the same thresholds and the bounds against "
                f"the server do not hold for them. Give each node its own {MEMBER}."
            )
        # Later on, a round without uploads must not cost the model that was trained so far.
        if refusals and not decoded and not self._ever_decoded:
            raise InputError(f"No upload of round {server_round} can be used. {refusals[0]}")
        if decoded:
            self._ever_decoded = True
        _weigh(decoded, getattr(self._strategy, "weighted_by_key", "num-examples"))
        aggregate, metrics = self._strategy.aggregate_train(server_round, decoded + failed)
        if aggregate is None:
            return None, metrics
        aggregate = self._variances.kept_positive(aggregate, before=self._model.federated)
        return self._with_constants(aggregate), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self._strategy.aggregate_evaluate(server_round, replies)

    def _with_constants(self, federated: ArrayRecord) -> ArrayRecord:
        """Return the federated arrays with the constant ones, in the order of the server's model."""
        whole = {}
        for name, array in self._arrays.items():
            if name in self._model.constant or name in federated:
                whole[name] = array
        return ArrayRecord(whole | dict(federated))

    def _decode(self, round_: int, reply: Message) -> Message:
        """Return the reply as the inner strategy expects it, with a model like the one that was sent."""
        node_id = reply.metadata.src_node_id
        content = reply.content
        header = content.config_records.get(HEADER)
        payload = content.array_records.get(PAYLOAD, ArrayRecord()).get("payload")
        if header is None or payload is None:
            raise InputError(f"Node {node_id} sent no private upload. Its ClientApp needs PrivacyMod.")
        self._terms.require_same(header.get("plan"), f"Node {node_id}")
        if header.get("round") != round_ or node_id not in self._sent:
            raise InputError(f"Node {node_id} sent an upload that round {round_} did not ask for.")
        model_name, sent_model = self._sent.pop(node_id)
        try:
            layers = self._updated_model(sent_model, payload.data)
        except Rejected:
            raise InputError(
                f"Node {node_id} sent a payload that does not decode to a finite model."
            ) from None
        decoded = copy.copy(reply)
        decoded.content = RecordDict({name: content[name] for name in content.metric_records})
        decoded.content[model_name] = ArrayRecord({name: Array(layer) for name, layer in layers.items()})
        return decoded

    def _updated_model(self, model: Layers, payload: bytes) -> Layers:
        """Return the model plus the update in the payload, or raise `Rejected`."""
        values = flat(model.values())
        mechanism = self._terms.calibrated_mechanism(len(values))
        if len(payload) != mechanism.payload_bytes(len(values)):
            raise Rejected("malformed")
        with np.errstate(all="ignore"):
            update = mechanism.reconstruct(self._terms.public(len(values)), payload)
            layers = _shaped(values + update, like=model)
        if not all(np.isfinite(layer).all() for layer in layers.values()):
            raise Rejected("malformed")
        return layers


def _shaped(values: np.ndarray, like: Layers) -> Layers:
    """Return the flat values as layers with the names, shapes and types of another model."""
    layers = {}
    start = 0
    for name, layer in like.items():
        layers[name] = values[start : start + layer.size].reshape(layer.shape).astype(layer.dtype)
        start += layer.size
    return layers


def _weigh(replies: Sequence[Message], weight_key: str) -> None:
    """Leave each reply the one MetricRecord, with a weight, that Flower's strategies insist on."""
    sent = [dict(reply.content.metric_records) for reply in replies]
    layouts = {_layout(records) for records in sent}
    all_alike = len(layouts) == 1 and len(sent[0]) == 1
    if not all_alike and any(sent):
        _log.warning("The clients did not all send one MetricRecord with the same keys, so none is used.")
    for reply, records in zip(replies, sent, strict=True):
        metrics = MetricRecord({weight_key: 1})
        for name, record in records.items():
            del reply.content[name]
            if all_alike:
                metrics.update(record)
        reply.content["fleetveil.metrics"] = metrics


def _layout(records: Mapping[str, MetricRecord]) -> Hashable:
    """Return the records' names and keys, without their values."""
    return tuple((name, frozenset(record)) for name, record in records.items())
