"""The table of transfer attempts, and the communication figures that derive from it."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fleetveil.federation.loop import MODEL_PHASE
from fleetveil.privacy.protocol import Upload

Rows = list[dict[str, Any]]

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
    ]
)


def uploads_begun(rows: Iterable[Mapping[str, Any]]) -> set[tuple[int, int]]:
    """Rounds and vehicles. An upload that was cut short may still have been overheard, so it counts."""
    return {(row["round"], row["vehicle"]) for row in rows if row["phase"] == Upload.name}


def communication(rows: Rows) -> dict[str, float]:
    """Pooled over the rounds that the rows come from. NaN where nothing was sent or timed."""
    uploads = [row for row in rows if row["phase"] == Upload.name]
    verified = [row for row in uploads if row["delivered"] and not row["rejected"]]
    latencies_s = [row["latency_s"] for row in verified if row["latency_s"] is not None]
    airtimes_s = [row["airtime_s"] for row in rows if row["airtime_s"] is not None]
    begun = len(uploads_begun(uploads))
    return {
        "uploads_begun": begun,
        "uplink_delivery": len(verified) / begun if begun else np.nan,
        "uplink_attempt_success": _mean([row["delivered"] for row in uploads]),
        "uplink_latency_s": float(np.median(latencies_s or np.nan)),
        "uplink_bytes": _mean([row["bytes"] for row in uploads]),
        "downlink_bytes": _mean([row["bytes"] for row in rows if row["phase"] == MODEL_PHASE]),
        "airtime_s": float(np.sum(airtimes_s or np.nan)),
        "rejected": sum(row["rejected"] is not None for row in rows),
    }


def _mean(values: list[float]) -> float:
    return float(np.mean(values or np.nan))
