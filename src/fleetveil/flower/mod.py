"""The client's side."""

import hashlib
import json
import logging
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode
from randomgen import ChaCha

from fleetveil.crypto.keys import KEY_BYTES, derive
from fleetveil.errors import InputError
from fleetveil.flower.messages import HEADER, MEMBER, PAYLOAD, Layers, flat, layers_of, model_in
from fleetveil.flower.plan import PrivacyPlan, as_plan, whole
from fleetveil.privacy import group_key
from fleetveil.privacy.protocol import Party

_SECRET = "fleetveil-secret"  # A key of a node's config.
_log = logging.getLogger("flwr")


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
        self._plan, self._secret, self._member = as_plan(plan), secret, member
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
        if (header := message.content.config_records.get(HEADER)) is None:
            raise InputError("The server's message names no privacy plan. The server needs PrivacyStrategy.")
        self._plan._require_same(header.get("plan"), "The server")
        round_ = whole(header.get("round"), "The server's round", 1)
        key, model = model_in(message.content)
        start = flat(model.values())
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
        content[HEADER] = ConfigRecord({"plan": self._plan._terms, "round": round_, "member": member})
        content[PAYLOAD] = ArrayRecord({"payload": Array("uint8", (len(payload),), "bytes", payload)})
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
        given = context.node_config.get(MEMBER) if self._member is None else self._member
        member = whole(given, f"member, or {MEMBER} in the node's config,", 0, len(self._plan._members) - 1)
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


def _fresh_generator() -> np.random.Generator:
    """ChaCha20 under a key of the operating system's. NumPy's own generators can be predicted."""
    return np.random.Generator(ChaCha(key=secrets.randbits(8 * KEY_BYTES), rounds=20))


def _names(names: Sequence[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def _ledger_key(context: Context) -> str:
    return f"fleetveil.run.{context.run_id}"  # Flower hands one state on to the later runs of a series.


def _ledger_record(ledger: Mapping[str, Any]) -> ConfigRecord:
    return ConfigRecord({"ledger": json.dumps(ledger)})


def _update(model: Layers, start: np.ndarray, reply: RecordDict, key: str) -> np.ndarray:
    """The trained model minus the one received. If that is not finite it is zero, so that nobody can tell."""
    trained = layers_of(reply.array_records[key]) if key in reply.array_records else model_in(reply)[1]
    given, returned = ({name: layer.shape for name, layer in layers.items()} for layers in (model, trained))
    if given != returned:
        raise InputError(f"The train function was given arrays of {given}, and returned {returned}.")
    with np.errstate(all="ignore"):
        update = flat(trained[name] for name in model) - start
        finite = np.isfinite(update.astype(np.float32)).all()  # Payloads hold no more than float32.
    if not finite:
        _log.warning("The update is not finite, so zero takes its place.")
    return update if finite else np.zeros_like(update)
