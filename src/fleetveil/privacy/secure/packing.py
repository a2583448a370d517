"""Packs residues of any modulus into log₂(modulus) bits each, give or take a byte in 200."""

from functools import cache

import numpy as np

from fleetveil.crypto.envelope import Rejected

_WORDS_A_BLOCK = 48  # Converting a block takes time quadratic in this, and wastes under a byte.


@cache
def _layout(count: int, modulus: int) -> tuple[np.ndarray, int, list[tuple[int, int]]]:
    """The place values within a machine word, a word's range, and each block's words and bytes."""
    per_word = max(n for n in range(1, 63) if modulus**n < 2**63)
    words, span = -(-count // per_word), modulus**per_word
    full, rest = divmod(words - 1, _WORDS_A_BLOCK)
    last = count - full * _WORDS_A_BLOCK * per_word
    blocks = [(_WORDS_A_BLOCK, _bytes(span**_WORDS_A_BLOCK))] * full + [(rest + 1, _bytes(modulus**last))]
    return modulus ** np.arange(per_word), span, blocks


def _bytes(values: int) -> int:
    return ((values - 1).bit_length() + 7) // 8


@cache
def packed_bytes(count: int, modulus: int) -> int:
    return sum(size for _, size in _layout(count, modulus)[2])


def pack(residues: np.ndarray, modulus: int) -> bytes:
    """`residues` lie from 0 to modulus − 1."""
    places, span, blocks = _layout(len(residues), modulus)
    filled = np.zeros(-(-len(residues) // len(places)) * len(places), dtype=np.int64)
    filled[: len(residues)] = residues
    words, parts, at = (filled.reshape(-1, len(places)) @ places).tolist(), [], 0
    for count, size in blocks:
        number = 0
        for word in reversed(words[at : at + count]):
            number = number * span + word
        parts.append(number.to_bytes(size, "little"))
        at += count
    return b"".join(parts)


def unpack(payload: bytes, count: int, modulus: int) -> np.ndarray:
    """Rejects what `pack` could not have written."""
    places, span, blocks = _layout(count, modulus)
    if len(payload) != packed_bytes(count, modulus):
        raise Rejected("malformed")
    words, at = [], 0
    for in_block, size in blocks:
        number = int.from_bytes(payload[at : at + size], "little")
        at += size
        for _ in range(in_block):
            number, word = divmod(number, span)
            words.append(word)
        if number:
            raise Rejected("malformed")
    residues = (np.array(words)[:, None] // places % modulus).reshape(-1)
    if residues[count:].any():
        raise Rejected("malformed")
    return residues[:count]
