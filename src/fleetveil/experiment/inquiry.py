"""`fleetveil account` and `fleetveil audit`: a mechanism's privacy, with no training."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleetveil.errors import InputError
from fleetveil.experiment import plugins, sweep, sweep_file
from fleetveil.experiment.schema import Config
from fleetveil.privacy import accounting, audit
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON, epsilon_text
from fleetveil.privacy.protocol import LocalMechanism, Mechanism, Public

Answer = dict[str, Any]
_SYMBOLS = {"eps_pair": "ε_S", "eps_peer": "ε_C"}


def _mechanisms(
    words: Sequence[str], parameters: int | None, rounds: int | None
) -> Iterator[tuple[Config, Public, Mechanism, Answer]]:
    """Each distinct mechanism of the overrides, calibrated, with the start of its answer."""
    named = bool(words) and "=" not in words[0]
    if not named and not any(word.partition("=")[0] == "mechanism" for word in words):
        raise InputError("Name a sweep or a mechanism, as in mechanism=cpq_lambda mechanism.epsilon=1.")
    file = sweep_file.read(sweep_file.find(words[0] if named else "cell"))
    plugins.load(file.plugins)
    expanded = sweep.expand(file, words[named:])
    for key in expanded.unused:
        print(f"{key} applies to none of these mechanisms.", file=sys.stderr)
    for config in {repr((c.mechanism, c.federation, c.task)): c for c in expanded.configs}.values():
        public = config.publics()[0]
        public = replace(public, parameters=parameters or public.parameters, rounds=rounds or public.rounds)
        config.mechanism.check(public)
        fields = config.mechanism.calibration(public)
        head = {
            "mechanism": config.mechanism.name,
            "epsilon": getattr(config.mechanism, "epsilon", None),
            "epsilon_unit": getattr(config.mechanism, "unit", None),
            "settings": config.mechanism.model_dump(),
            "calibration": fields,
            "clients": len(public.members),
            "parameters": public.parameters,
        }
        yield config, public, config.mechanism.with_fields(fields), head


def account(words: Sequence[str], parameters: int | None, rounds: int | None) -> list[Answer]:
    return [
        head | accounting.account(mechanism.claim(public), public.rounds, uploads=public.rounds)
        for _, public, mechanism, head in _mechanisms(words, parameters, rounds)
    ]


def run_audit(words: Sequence[str], parameters: int | None, rounds: int | None) -> list[Answer]:
    answers = []
    for config, public, mechanism, head in _mechanisms(words, parameters, rounds):
        if config.audited and isinstance(mechanism, LocalMechanism):
            answers.append(head | audit.audit(mechanism, len(public.members), config.audit, config.seed))
    if not answers:
        raise InputError("An audit needs audit.trials above 0, and uploads that the RSU reads one by one.")
    return answers


def _heading(answer: Answer) -> Iterator[str]:
    settings = " ".join(f"{key}={value}" for key, value in answer["settings"].items() if value is not None)
    yield f"{answer['mechanism']} {settings}".strip()
    yield f"  {answer['clients']} clients, {answer['parameters']:,} parameters"
    if chosen := {key: value for key, value in answer["calibration"].items() if key != "unit"}:
        yield "  calibrated, per parameter, to " + " ".join(
            f"{key}={value:.6g}" for key, value in chosen.items()
        )


def account_in_words(answer: Answer) -> Iterator[str]:
    yield from _heading(answer)
    for at, stage in enumerate(answer["design"].get("stages", ()), start=1):
        yield (
            f"  stage {at}: {stage['layers']} layers, sensitivity {stage['sensitivity_steps']:.4g} and noise "
            f"{stage['noise_steps']:.4g} in steps of {stage['step']}, margin {stage['margin']}"
        )
    if bits := answer["design"].get("payload_bits"):
        yield f"  payload: {bits:.2f} bits a parameter"
    for name, bound in answer["bounds"].items():
        unit = f"run of {bound['uploads']} uploads" if bound["unit"] == "run" else bound["unit"]
        figure = "no bound"
        if bound["method"] != figure:
            figure = f"{_SYMBOLS.get(name, 'ε')} = {epsilon_text(bound['epsilon'])}, δ = {bound['delta']:g}"
        other = f"; adjacency: {bound['adjacency']}" * (bound["adjacency"] != accounting.ADJACENCY)
        yield f"  {name:18} {figure:26} per {unit}; observer: {bound['observer']}{other}"
    yield f"  Adjacency: {accounting.ADJACENCY}."
    if MEANINGLESS_EPSILON < answer["eps_run"] < float("inf"):
        yield "  The run's ε is too large to mean anything: it is a valid bound, and it rules out no attack."
    if answer["note"]:
        yield f"  {answer['note']}"


def audit_in_words(answer: Answer) -> Iterator[str]:
    yield from _heading(answer)
    yield "  ε per parameter at δ = {delta:g}; each lower bound has {confidence:.2%} confidence".format(
        **answer
    )
    yield f"  {'view':5} {'at least':>9} {'proven':>9}  observer"
    for name, view in answer["views"].items():
        lower, proven = accounting.lower_text(view["lower"]), epsilon_text(view["proven"])
        yield f"  {name:5} {lower:>9} {proven:>9}  {view['observer']}"
    yield f"  Adjacency: {accounting.ADJACENCY}."
    if answer["violated"]:
        yield "  A lower bound is above the proven one: the encoder does not keep its claim."
