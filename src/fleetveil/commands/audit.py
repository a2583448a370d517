"""`fleetveil audit`: a measured lower bound on a mechanism's ε, with no training."""

from collections.abc import Iterator, Mapping
from typing import Any

from fleetveil.commands import mechanisms, options
from fleetveil.errors import InputError, RunError


def audit(
    words: options.Words = None,
    parameters: mechanisms.Parameters = None,
    rounds: mechanisms.Rounds = None,
    as_json: mechanisms.AsJson = False,
) -> None:
    """Measure a lower bound on ε with the real encoder, beside the proven one."""
    from fleetveil.privacy.audit import audit as measure
    from fleetveil.privacy.protocol import LocalMechanism

    answers = []
    for subject in mechanisms.subjects(words, parameters, rounds):
        config = subject.config
        mechanism = subject.calibrated
        if config.audited and isinstance(mechanism, LocalMechanism):
            answers.append(
                (subject, measure(mechanism, len(subject.group.members), config.audit, config.seed))
            )
    if not answers:
        raise InputError("An audit needs audit.trials above 0, and uploads that the RSU reads one by one.")
    if as_json:
        mechanisms.print_json([{**subject.as_json(), **measured} for subject, measured in answers])
    else:
        print(
            "\n\n".join(
                "\n".join([*subject.heading(), *_in_words(measured)]) for subject, measured in answers
            )
        )
    if any(measured["violated"] for _, measured in answers):
        raise RunError("The audit found more privacy loss than the mechanism claims.")


def _in_words(measured: Mapping[str, Any]) -> Iterator[str]:
    from fleetveil.privacy.accounting import ADJACENCY, epsilon_text, lower_text

    yield (
        f"  ε per parameter at δ = {measured['delta']:g}; each lower bound has "
        f"{measured['confidence']:.2%} confidence"
    )
    yield f"  {'view':5} {'at least':>9} {'proven':>9}  observer"
    for name, view in measured["views"].items():
        lower = lower_text(view["lower"])
        proven = epsilon_text(view["proven"])
        yield f"  {name:5} {lower:>9} {proven:>9}  {view['observer']}"
    yield f"  Adjacency: {ADJACENCY}."
    if measured["violated"]:
        yield "  A lower bound is above the proven one: the encoder does not keep its claim."
