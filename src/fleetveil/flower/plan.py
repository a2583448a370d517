"""The mechanism and budget on which a server and its clients agree."""

import json
from collections.abc import Mapping
from typing import Any

import fleetveil.privacy.mechanisms  # noqa: F401  Registers them.
from fleetveil.errors import InputError, suggest
from fleetveil.privacy import accounting, group_key
from fleetveil.privacy.mechanisms.correlated import Correlated
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Public
from fleetveil.registry import validate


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
            whole(rounds, "rounds, the most uploads of one client,", 1)
        if clients is not None or self._correlated:
            whole(clients, "clients, the size of the group,", 2 if self._correlated else 1)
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

    def account(self, parameters: int, rounds: int | None = None) -> accounting.Account:
        """Every proven bound, as in a run's `privacy.json`. That includes those against a group member."""
        parameters = whole(parameters, "parameters", 1)
        rounds = whole(self._rounds if rounds is None else rounds, "rounds", 1)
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
    if mechanism.prompt():
        raise InputError(
            f"mechanism={name} needs a roster, which the Flower mod does not send. Remove pairing."
        )
    return mechanism


def as_plan(plan: object) -> PrivacyPlan:
    if not isinstance(plan, PrivacyPlan):
        raise InputError('The first argument must be a plan, as in PrivacyPlan("ldp_fl", {"epsilon": 1.0}).')
    return plan


def whole(value: object, what: str, least: int, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"of at least {least}" if most == 2**63 - 1 else f"from {least} to {most}"
        raise InputError(f"{what} must be an int {span}.")
    return value
