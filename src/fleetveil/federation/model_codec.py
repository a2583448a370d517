"""The global model as the downlink carries it: float32, or rounded to fewer bits."""

import numpy as np

FULL_BITS = 32
_BLOCK = 256  # Parameters that share a range, so that one large weight coarsens few others.


def payload_bytes(parameters: int, bits: int) -> int:
    return 4 * parameters if bits == FULL_BITS else 8 * -(-parameters // _BLOCK) + -(-parameters * bits // 8)


def encode(model: np.ndarray, bits: int) -> bytes:
    """Each block's least and greatest value, then each parameter's nearest level between them."""
    if bits == FULL_BITS:
        return model.astype("<f4").tobytes()
    starts = np.arange(0, len(model), _BLOCK)
    ranges = np.array([np.minimum.reduceat(model, starts), np.maximum.reduceat(model, starts)], dtype="<f4")
    low, step = _grid(ranges, len(model), bits)
    with np.errstate(all="ignore"):  # A constant block has no step, and a diverged one no range.
        levels = np.nan_to_num(np.rint((model - low) / step), nan=0, posinf=0, neginf=0).astype(">u2")
    digits = np.unpackbits(levels.view(np.uint8)).reshape(-1, 16)[:, -bits:]
    return ranges.tobytes() + np.packbits(digits).tobytes()


def decode(payload: bytes, parameters: int, bits: int) -> np.ndarray:
    if bits == FULL_BITS:
        return np.frombuffer(payload, dtype="<f4")
    ranges = np.frombuffer(payload, dtype="<f4", count=2 * -(-parameters // _BLOCK)).reshape(2, -1)
    digits = np.zeros((parameters, 16), dtype=np.uint8)
    packed = np.frombuffer(payload, dtype=np.uint8, offset=ranges.nbytes)
    digits[:, -bits:] = np.unpackbits(packed, count=parameters * bits).reshape(-1, bits)
    low, step = _grid(ranges, parameters, bits)
    with np.errstate(all="ignore"):
        return np.asarray(low + step * np.packbits(digits).view(">u2"), dtype=np.float32)


def _grid(ranges: np.ndarray, parameters: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.repeat(ranges.astype(np.float64), _BLOCK, axis=1)[:, :parameters]
    with np.errstate(all="ignore"):
        return low, (high - low) / (2**bits - 1)
