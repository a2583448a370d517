"""The local mechanisms in a Flower app: a mod for the clients and a strategy for the server.

docs/flower.md says what they protect, and what they do not.
"""

import copy
import hashlib
import json
import logging
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy
from randomgen import ChaCha

import fleetveil.privacy.mechanisms  # noqa: F401  Registers them.
from fleetveil.crypto.envelope import Rejected
from fleetveil.crypto.keys import KEY_BYTES, derive
from fleetveil.errors import InputError, suggest
from fleetveil.privacy import accounting, group_key
from fleetveil.privacy.mechanisms.correlated import Correlated
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Party, Public
from fleetveil.registry import validate

__all__ = ["InputError", "PrivacyMod", "PrivacyPlan", "PrivacyStrategy"]

_HEADER, _PAYLOAD = "fleetveil", "fleetveil.payload"  # Records of a message.
_SECRET, _MEMBER = "fleetveil-secret", "fleetveil-member"  # Keys of a node's config.

_log = logging.getLogger("flwr")
_Layers = dict[str, np.ndarray]


class PrivacyPlan:
    """A mechanism and its settings, named as in a sweep. The server and each client hold their own copy.

    `rounds` is the number of uploads that a budget with `unit="run"` is spread over.
    `clients` is the size of the group that shares a secret, for the correlated mechanisms.
    """

    def __init__(
        self,
        mechanism: str,
        settings: Mapping[str, Any] | None = None,
        *,
        rounds: int | None = None,
        clients: int | None = None,
    ) -> None:
        chosen = self._mechanism = _local_mechanism(mechanism, dict(settings or {}))
        self._correlated = isinstance(chosen, Correlated)
        self._per_run = chosen.needs_calibration and getattr(chosen, "unit", None) == "run"
        if rounds is not None or self._per_run:
            _whole(rounds, "rounds, the most uploads of one client,", 1)
        if clients is not None or self._correlated:
            _whole(clients, "clients, the size of the group,", 2 if self._correlated else 1)
        self._rounds = rounds
        self._members = tuple(range(clients if clients and self._correlated else 1))
        self._calibrations: dict[int, dict[str, Any]] = {}
        # Only what changes an upload has to agree.
        terms = chosen.accounting_key() | {
            "rounds": rounds if self._per_run else None,
            "clients": clients if self._correlated else None,
        }
        self._terms = json.dumps(terms, sort_keys=True)

    def epsilon(self, parameters: int, rounds: int | None = None) -> float:
        """The proven ε against the server, at the settings' δ, of a client who uploads in every round.

        It is infinite where there is no bound. `rounds` defaults to the plan's.
        """
        return float(self.account(parameters, rounds)["eps_run"])

    def account(self, parameters: int, rounds: int | None = None) -> dict[str, Any]:
        """Every proven bound, as in a run's `privacy.json`. That includes those against a group member."""
        parameters = _whole(parameters, "parameters", 1)
        rounds = _whole(self._rounds if rounds is None else rounds, "rounds", 1)
        claim = self._calibrated(parameters).claim(self._public(parameters))
        return accounting.account(claim, rounds, rounds)

    def _public(self, parameters: int) -> Public:
        return Public(0, self._members, parameters, self._rounds or 1)

    def _calibration(self, parameters: int) -> dict[str, Any]:
        if parameters not in self._calibrations:
            public = self._public(parameters)
            try:
                self._mechanism.check(public)
            except InputError as error:
                raise InputError(str(error).replace("federation.clients", "clients")) from None
            self._calibrations[parameters] = self._mechanism.calibration(public)
        return self._calibrations[parameters]

    def _calibrated(self, parameters: int) -> LocalMechanism:
        return self._mechanism.with_fields(self._calibration(parameters))

    def _require_same(self, terms: object, other: str) -> None:
        try:
            theirs = dict(json.loads(str(terms)))
        except (TypeError, ValueError, RecursionError):
            raise InputError(f"{other} names no privacy plan that can be read.") from None
        ours = json.loads(self._terms)
        names = ["name"] if theirs.get("name") != ours["name"] else sorted(ours.keys() | theirs.keys())
        if differences := [
            f"{name} is {theirs.get(name)!r} there and {ours.get(name)!r} here"
            for name in names
            if theirs.get(name) != ours.get(name)
        ]:
            raise InputError(f"{other} has another privacy plan: {'; '.join(differences)}. Make them agree.")


class PrivacyMod:
    """Replies to a train message with the mechanism's payload alone. Put it first in a ClientApp's mods.

    The train function's metrics and other records are dropped, and other kinds of message are refused.
    Those named in `unprotected_records` (as `"metrics"`) and `unprotected_messages` (as `"evaluate"`) go
    to the server as they are, outside every ε.

    The correlated mechanisms need the group's 32-byte `secret` and this client's `member` number, counted
    from 0. They default to `fleetveil-secret`, in hex, and `fleetveil-member` in the node's config.
    """

    def __init__(
        self,
        plan: PrivacyPlan,
        *,
        secret: bytes | str | None = None,
        member: int | None = None,
        unprotected_records: Sequence[str] = (),
        unprotected_messages: Sequence[str] = (),
    ) -> None:
        self._plan, self._secret, self._member = _plan(plan), secret, member
        self._records, self._messages = _names(unprotected_records), _names(unprotected_messages)
        if not self._messages <= {"evaluate", "query"}:
            raise InputError("unprotected_messages may name only evaluate and query.")

    def __call__(self, message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        category = message.metadata.message_type.partition(".")[0]
        if category in self._messages:
            return call_next(message, context)
        if category != "train":
            raise InputError(
                f"This client answers no {category} message, since no ε would cover the reply. Send none, or "
                "name it in PrivacyMod's unprotected_messages."
            )
        if (header := message.content.config_records.get(_HEADER)) is None:
            raise InputError("The server's message names no privacy plan. The server needs PrivacyStrategy.")
        self._plan._require_same(header.get("plan"), "The server")
        round_ = _whole(header.get("round"), "The server's round", 1)
        key, model = _model_in(message.content)
        start = _flat(model.values())
        member, shared = self._group(context, start)
        ledger = self._charge(context, round_, len(start))

        try:
            reply = call_next(message, context)
            if reply.has_error():
                raise RuntimeError(reply.error.reason)
            update = _update(model, start, reply.content, key)
        except Exception:
            # Flower would send the exception's text to the server, and that may quote the data.
            _log.exception("Training failed, so nothing is uploaded.")
            reason = "Training failed or returned another model than it was given. See the client's own log."
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)
        finally:
            context.state[_ledger_key(context)] = _ledger_record(ledger)  # Training may clear the state.

        client = Party(member, self._plan._public(len(start)), _fresh_generator(), round_)
        client.load_state(ledger["state"])
        client.state |= shared
        payload = self._plan._mechanism.with_fields(ledger["calibration"]).encode(client, update)
        ledger["state"] = {name: value for name, value in client.dump_state().items() if name not in shared}
        context.state[_ledger_key(context)] = _ledger_record(ledger)
        _log.info("Private upload %d of this run: %d bytes", ledger["uploads"], len(payload))

        content = RecordDict()
        for name, record in reply.content.items():
            if name in self._records and not isinstance(record, ArrayRecord):
                content[name] = record
        content[_HEADER] = ConfigRecord({"plan": self._plan._terms, "round": round_, "member": member})
        content[_PAYLOAD] = ArrayRecord({"payload": Array("uint8", (len(payload),), "bytes", payload)})
        return Message(content, reply_to=message)

    def _group(self, context: Context, start: np.ndarray) -> tuple[int, dict[str, bytes]]:
        """This client's number, and the state that the group's key agreement would have left it."""
        if not self._plan._correlated:
            return 0, {}
        secret: Any = context.node_config.get(_SECRET) if self._secret is None else self._secret
        try:
            secret = bytes.fromhex(secret) if isinstance(secret, str) else secret
        except ValueError:
            secret = None
        if not isinstance(secret, bytes) or len(secret) != KEY_BYTES:
            raise InputError(
                f"mechanism={self._plan._mechanism.name} needs the group's secret of {KEY_BYTES} random "
                f"bytes. Set {_SECRET} in the node's config to {2 * KEY_BYTES} hex digits, or pass secret."
            )
        given = context.node_config.get(_MEMBER) if self._member is None else self._member
        member = _whole(given, f"member, or {_MEMBER} in the node's config,", 0, len(self._plan._members) - 1)
        # With the model bound too, a server that sends partners different ones only uncouples them.
        binding = (
            context.run_id.to_bytes(8, "big")
            + group_key.epoch_context(self._plan._public(len(start)))
            + hashlib.sha256(start.astype("<f8").tobytes()).digest()
        )
        return member, {group_key.AGREED: derive(secret, "flower", binding)}

    def _charge(self, context: Context, round_: int, parameters: int) -> dict[str, Any]:
        """Counts the upload before any data is read, or refuses it."""
        plan, stored = self._plan, context.state.config_records.get(_ledger_key(context))
        if stored is None:
            # Each message starts a new process, so the calibration is kept here as well.
            ledger: dict[str, Any] = {"plan": plan._terms, "parameters": parameters, "round": 0, "uploads": 0}
            ledger |= {"calibration": plan._calibration(parameters), "state": {}}
        else:
            ledger = json.loads(str(stored["ledger"]))
        plan._require_same(ledger["plan"], "This client's first upload of the run")
        if parameters != ledger["parameters"]:
            raise InputError(
                f"The model has {parameters} parameters, and had {ledger['parameters']} earlier in this run. "
                "The bounds are for one size, so start another run."
            )
        if plan._correlated and round_ <= ledger["round"]:
            raise InputError(
                f"Round {round_} is not later than round {ledger['round']}, which this client has answered. "
                "Shared thresholds must not be used twice, so number the rounds upwards or start another run."
            )
        if plan._per_run and ledger["uploads"] >= plan._rounds:
            raise InputError(
                f"This client's budget is spent: it was calibrated for {plan._rounds} uploads. "
                "For a longer run, raise the plan's rounds."
            )
        ledger |= {"round": round_, "uploads": ledger["uploads"] + 1}
        context.state[_ledger_key(context)] = _ledger_record(ledger)
        return ledger


class PrivacyStrategy(Strategy):
    """Decodes the clients' payloads into models, and has another strategy sample and aggregate.

    That is by default FedAvg without evaluation on the clients. Clients weigh the same, unless all of them
    chose to send the same metrics with a weight among them.
    """

    def __init__(self, plan: PrivacyPlan, strategy: Strategy | None = None) -> None:
        self._plan = _plan(plan)
        self._strategy = FedAvg(fraction_evaluate=0.0) if strategy is None else strategy
        self._sent: dict[int, tuple[str, _Layers]] = {}
        self._ever_decoded = False

    def summary(self) -> None:
        _log.info("\t├──> Privacy plan: %s", self._plan._terms)
        self._strategy.summary()

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        # A model or budget that cannot work fails here, before anyone trains.
        self._plan._calibration(sum(layer.size for layer in _layers(arrays).values()))
        messages = list(self._strategy.configure_train(server_round, arrays, config, grid))
        contents = {id(message.content): message.content for message in messages}  # As a rule, only one.
        models = {at: _model_in(content) for at, content in contents.items()}
        for content in contents.values():
            content[_HEADER] = ConfigRecord({"plan": self._plan._terms, "round": server_round})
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
                members.append(str(reply.content.config_records[_HEADER].get("member")))
        if self._plan._correlated and len(set(members)) < len(members):
            raise InputError(
                "Two clients have one member number, so they used the same thresholds and the bounds against "
                f"the server do not hold for them. Give each node its own {_MEMBER}."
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
        header = content.config_records.get(_HEADER)
        packed = content.array_records.get(_PAYLOAD, ArrayRecord()).get("payload")
        if header is None or packed is None:
            raise InputError(f"{node} sent no private upload. Its ClientApp needs PrivacyMod.")
        self._plan._require_same(header.get("plan"), node)
        if header.get("round") != round_ or reply.metadata.src_node_id not in self._sent:
            raise InputError(f"{node} sent an upload that round {round_} did not ask for.")
        key, model = self._sent.pop(reply.metadata.src_node_id)
        start = _flat(model.values())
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


def _fresh_generator() -> np.random.Generator:
    """ChaCha20 under a key of the operating system's. NumPy's own generators can be predicted."""
    return np.random.Generator(ChaCha(key=secrets.randbits(8 * KEY_BYTES), rounds=20))


def _local_mechanism(name: str, settings: dict[str, Any]) -> LocalMechanism:
    local = {known: kind for known, kind in MECHANISMS.members.items() if issubclass(kind, LocalMechanism)}
    if not isinstance(name, str) or name not in local:
        raise InputError(f"mechanism={name} is not a local mechanism. {suggest(str(name), local)}")
    kind = local[name]
    for key in settings:
        if key not in kind.model_fields:
            hint = suggest(str(key), kind.model_fields) if kind.model_fields else "It has none."
            raise InputError(f"mechanism={name} has no setting {key}. {hint}")
    mechanism = validate(kind, "mechanism", settings)
    if tuple(mechanism.setup_phases()) not in ((), group_key.PHASES):
        raise InputError(f"mechanism={name} has a set-up of its own, which the Flower mod cannot run.")
    return mechanism


def _plan(plan: object) -> PrivacyPlan:
    if not isinstance(plan, PrivacyPlan):
        raise InputError('The first argument must be a plan, as in PrivacyPlan("ldp_fl", {"epsilon": 1.0}).')
    return plan


def _whole(value: object, what: str, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most}"
        raise InputError(f"{what} must be an int {span}.")
    return value


def _names(names: Sequence[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _ledger_key(context: Context) -> str:
    return f"fleetveil.run.{context.run_id}"  # Flower hands one state on to the later runs of a series.


def _ledger_record(ledger: Mapping[str, Any]) -> ConfigRecord:
    return ConfigRecord({"ledger": json.dumps(ledger)})


def _layers(record: ArrayRecord) -> _Layers:
    layers = {name: array.numpy() for name, array in record.items()}
    for name, layer in layers.items():
        if layer.dtype.kind != "f":
            raise InputError(f"The array {name} holds {layer.dtype}, not floats. Keep it out of the model.")
    if not any(layer.size for layer in layers.values()):
        raise InputError("The model has no parameters.")
    return layers


def _model_in(content: RecordDict) -> tuple[str, _Layers]:
    if len(content.array_records) != 1:
        raise InputError(f"A train message must hold one ArrayRecord, not {len(content.array_records)}.")
    [(key, record)] = content.array_records.items()
    return key, _layers(record)


def _flat(layers: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers], dtype=np.float64)


def _shaped(values: np.ndarray, like: _Layers) -> _Layers:
    parts = np.split(values, np.cumsum([layer.size for layer in like.values()])[:-1])
    return {
        name: part.reshape(layer.shape).astype(layer.dtype)
        for (name, layer), part in zip(like.items(), parts, strict=True)
    }


def _update(model: _Layers, start: np.ndarray, reply: RecordDict, key: str) -> np.ndarray:
    """The trained model minus the one received. If that is not finite it is zero, so that nobody can tell."""
    trained = _layers(reply.array_records[key]) if key in reply.array_records else _model_in(reply)[1]
    given, returned = ({name: layer.shape for name, layer in layers.items()} for layers in (model, trained))
    if given != returned:
        raise InputError(f"The train function was given arrays of {given}, and returned {returned}.")
    with np.errstate(all="ignore"):
        update = _flat(trained[name] for name in model) - start
        finite = np.isfinite(update.astype(np.float32)).all()  # Payloads hold no more than float32.
    if not finite:
        _log.warning("The update is not finite, so zero takes its place.")
    return update if finite else np.zeros_like(update)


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
