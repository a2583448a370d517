"""Uniform residues from ChaCha20, for masks and pads."""

from collections.abc import Iterable

import numpy as np

from fleetveil.crypto.keys import key_stream

LARGEST_MODULUS = 2**46  # Sums over 65,535 clients then fit in 63 bits.


def mask_sum(keys: Iterable[bytes], round_: int, index: int, count: int, modulus: int) -> np.ndarray:
    """Return the sum, modulo `modulus`, of a vector of `count` uniform residues for each key.

    The modulus is no power of two, so words beyond its last whole multiple are drawn again.
    """
    word = np.dtype("<u4" if modulus < 2**26 else "<u8")
    word_range = 2 ** (8 * word.itemsize)
    largest = word_range // modulus * modulus - 1
    total = np.zeros(count, dtype=np.uint64)
    words = np.empty(count, dtype=word)
    zeros = bytes(words.nbytes)
    buffer = words.view(np.uint8).data
    for key in keys:
        stream = key_stream(key, round_, index)
        stream.update_into(zeros, buffer)
        while words.max() > largest:
            again = np.flatnonzero(words > largest)
            words[again] = np.frombuffer(stream.update(bytes(len(again) * word.itemsize)), word)
        if word.itemsize == 4:
            total += words  # Short words cannot overflow the total, so they are reduced once, at the end.
        else:
            total += words % modulus
    return (total % modulus).view(np.int64)
