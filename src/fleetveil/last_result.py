"""A cache of one result, for functions of long byte strings."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


def keeping_last_result(function: Callable[[*_Arguments], _Result]) -> Callable[[*_Arguments], _Result]:
    """Return the function, computed again only if its arguments differ from those of the last call.

    `lru_cache` would hash every byte of each call. A comparison ends at the first byte that differs.
    """
    last: tuple[tuple[*_Arguments], _Result] | None = None

    def call(*arguments: *_Arguments) -> _Result:
        nonlocal last
        if last is None or last[0] != arguments:
            last = (arguments, function(*arguments))
        return last[1]

    return call
