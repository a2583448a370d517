"""The table of transfer attempts, and the communication figures that derive from it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetveil.federation.loop import MODEL_PHASE
from fleetveil.privacy.protocol import Upload

SCHEMA = pa.schema(
    [
        ("round", pa.int32()),
        ("phase", pa.string()),
        ("drive", pa.int32()),
        ("group", pa.int32()),
        ("vehicle", pa.int32()),
        ("uplink", pa.bool_()),
        ("bytes", pa.int64()),
        ("delivered", pa.bool_()),
        ("rejected", pa.string()),
        *((name, pa.float64()) for name in ("start_s", "end_s", "distance_m", "latency_s", "airtime_s")),
        ("rsu", pa.int32()),
    ]
)


def table(rows: list[tuple[Any, ...]]) -> pa.Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(SCHEMA)
    return pa.table(
        [pa.array(column, kind) for column, kind in zip(columns, SCHEMA.types, strict=True)], SCHEMA
    )


def in_phase(attempts: pa.Table, phase: str) -> np.ndarray:
    return np.asarray(pc.equal(attempts["phase"], phase).to_numpy(), dtype=bool)


def uploads_begun(attempts: pa.Table) -> np.ndarray:
    """The vehicle of each. An upload that was cut short may still have been overheard, so it counts."""
    pairs = attempts["round"].to_numpy().astype(np.int64) << 32 | attempts["vehicle"].to_numpy()
    return np.asarray(np.unique(pairs[in_phase(attempts, Upload.name)]) & 0xFFFFFFFF)


def communication(attempts: pa.Table) -> dict[str, float]:
    """Pooled over the rounds that the attempts come from. NaN where nothing was sent or timed."""
    uploads, models = in_phase(attempts, Upload.name), in_phase(attempts, MODEL_PHASE)
    sizes, delivered, latencies_s, airtimes_s = (
        attempts[name].to_numpy() for name in ("bytes", "delivered", "latency_s", "airtime_s")
    )
    verified = uploads & delivered & attempts["rejected"].is_null().to_numpy()
    begun, others = len(uploads_begun(attempts)), ~uploads & ~models
    return {
        "uploads_begun": begun,
        "uplink_delivery": int(verified.sum()) / begun if begun else np.nan,
        "uplink_attempt_success": _of(np.mean, delivered[uploads]),
        "uplink_latency_s": _of(np.median, latencies_s[verified]),
        "uplink_bytes": _of(np.mean, sizes[uploads]),
        "downlink_bytes": _of(np.mean, sizes[models]),
        "airtime_s": _of(np.sum, airtimes_s),
        "protocol_bytes": _of(np.sum, sizes[others]),
        "protocol_airtime_s": _of(np.sum, airtimes_s[others]),
        "rejected": len(attempts) - attempts["rejected"].null_count,
    }


def _of(statistic: Any, values: np.ndarray) -> float:
    return float(statistic(values)) if len(values) else np.nan
