"""Errors that are shown to the user as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class FleetveilError(Exception):
    """The message says what went wrong and how to fix it."""


class InputError(FleetveilError):
    """A key, file or missing tool that the user can correct."""


class RunError(FleetveilError):
    """Valid input whose run cannot go on."""


class Crashed(RunError):
    """A simulator died. The job is tried once more."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known word, or else with the choices."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.75):
        return f"Did you mean {by_lower_case[close[0]]}?"
    more = f" and {len(choices) - 30} more" if len(choices) > 30 else ""
    return f"Choose from: {', '.join(choices[:30])}{more}."
