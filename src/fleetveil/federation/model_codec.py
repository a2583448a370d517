"""The global model as the downlink carries it: in float32, or rounded to fewer bits."""

import math

import numpy as np

FULL_BITS = 32
_BLOCK = 256  # So many parameters share a range, so that one large weight coarsens few others.
_WORD_BITS = 16  # A level is held in a big-endian word of this size, of which only the low bits are sent.


def payload_bytes(parameters: int, bits: int) -> int:
    """Return the size of a model's payload."""
    if bits == FULL_BITS:
        return 4 * parameters
    ranges_bytes = 2 * 4 * math.ceil(parameters / _BLOCK)
    return ranges_bytes + math.ceil(parameters * bits / 8)


def encode(model: np.ndarray, bits: int) -> bytes:
    """Return each block's least and greatest value, and then each parameter's nearest level between them."""
    if bits == FULL_BITS:
        return model.astype("<f4").tobytes()
    starts = np.arange(0, len(model), _BLOCK)
    ranges = np.array([np.minimum.reduceat(model, starts), np.maximum.reduceat(model, starts)], dtype="<f4")
    low, step = _grid(ranges, len(model), bits)
    with np.errstate(all="ignore"):  # A constant block has no step, and a diverged one no range.
        levels = np.nan_to_num(np.rint((model - low) / step), nan=0, posinf=0, neginf=0).astype(">u2")
    level_bits = np.unpackbits(levels.view(np.uint8)).reshape(-1, _WORD_BITS)
    return ranges.tobytes() + np.packbits(level_bits[:, -bits:]).tobytes()


def decode(payload: bytes, parameters: int, bits: int) -> np.ndarray:
    """Return the model that a vehicle reads from this payload."""
    if bits == FULL_BITS:
        return np.frombuffer(payload, dtype="<f4")
    blocks = math.ceil(parameters / _BLOCK)
    ranges = np.frombuffer(payload, dtype="<f4", count=2 * blocks).reshape(2, blocks)
    packed = np.frombuffer(payload, dtype=np.uint8, offset=ranges.nbytes)
    level_bits = np.zeros((parameters, _WORD_BITS), dtype=np.uint8)
    level_bits[:, -bits:] = np.unpackbits(packed, count=parameters * bits).reshape(-1, bits)
    levels = np.packbits(level_bits).view(">u2")
    low, step = _grid(ranges, parameters, bits)
    with np.errstate(all="ignore"):
        return np.asarray(low + step * levels, dtype=np.float32)


def _grid(ranges: np.ndarray, parameters: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each parameter's lowest level, and the step between its levels."""
    low, high = np.repeat(ranges.astype(np.float64), _BLOCK, axis=1)[:, :parameters]
    with np.errstate(all="ignore"):
        return low, (high - low) / (2**bits - 1)
