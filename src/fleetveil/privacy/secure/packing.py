"""Packing of residues of any modulus into log₂(modulus) bits each, give or take a byte in 200.

Several residues are the digits of a machine word, and several words are the digits of a block, which is
written as one long integer.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fleetveil.crypto.envelope import Rejected

_WORDS_PER_BLOCK = 48  # Converting a block takes time quadratic in this, and wastes under a byte.


class _Block(NamedTuple):
    words: int
    size_bytes: int


class _Layout(NamedTuple):
    place_values: np.ndarray  # The value of each residue's place within a word.
    word_range: int
    blocks: list[_Block]


@cache
def _layout(count: int, modulus: int) -> _Layout:
    per_word = max(digits for digits in range(1, 63) if modulus**digits < 2**63)
    word_range = modulus**per_word
    full_blocks = (math.ceil(count / per_word) - 1) // _WORDS_PER_BLOCK
    in_last_block = count - full_blocks * _WORDS_PER_BLOCK * per_word
    full = _Block(_WORDS_PER_BLOCK, _bytes_for(word_range**_WORDS_PER_BLOCK))
    last = _Block(math.ceil(in_last_block / per_word), _bytes_for(modulus**in_last_block))
    return _Layout(modulus ** np.arange(per_word), word_range, [full] * full_blocks + [last])


def _bytes_for(values: int) -> int:
    """Return the bytes that it takes to tell so many values apart."""
    return ((values - 1).bit_length() + 7) // 8


@cache
def packed_bytes(count: int, modulus: int) -> int:
    """Return the size of so many residues, packed."""
    return sum(block.size_bytes for block in _layout(count, modulus).blocks)


def pack(residues: np.ndarray, modulus: int) -> bytes:
    """Return the bytes of residues that lie from 0 to modulus − 1."""
    place_values, word_range, blocks = _layout(len(residues), modulus)
    per_word = len(place_values)
    padded = np.zeros(math.ceil(len(residues) / per_word) * per_word, dtype=np.int64)
    padded[: len(residues)] = residues
    words = (padded.reshape(-1, per_word) @ place_values).tolist()
    parts = []
    start = 0
    for block in blocks:
        number = 0
        for word in reversed(words[start : start + block.words]):
            number = number * word_range + word
        parts.append(number.to_bytes(block.size_bytes, "little"))
        start += block.words
    return b"".join(parts)


def unpack(payload: bytes, count: int, modulus: int) -> np.ndarray:
    """Return the residues in a payload, or raise `Rejected` if `pack` could not have written it."""
    if len(payload) != packed_bytes(count, modulus):
        raise Rejected("malformed")
    place_values, word_range, blocks = _layout(count, modulus)
    words = []
    start = 0
    for block in blocks:
        number = int.from_bytes(payload[start : start + block.size_bytes], "little")
        start += block.size_bytes
        for _ in range(block.words):
            number, word = divmod(number, word_range)
            words.append(word)
        if number:
            raise Rejected("malformed")
    residues = (np.array(words)[:, None] // place_values % modulus).reshape(-1)
    if residues[count:].any():
        raise Rejected("malformed")
    return residues[:count]
