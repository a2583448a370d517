"""`summary.csv`: a row for each cell."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fleetveil.files import replacing
from fleetveil.report.results import CellResult, SweepResult

COLUMNS = (
    *("cell", "status", "task", "mechanism", "epsilon", "epsilon_unit", "delta", "link", "signature", "seed"),
    *("travel_time_s", "arrival_rate", "accuracy", "aggregation_mse"),
    *("updates_per_round", "downlink_reach", "uplink_delivery", "uplink_attempt_success", "uplink_latency_s"),
    *("uplink_bytes", "downlink_bytes", "setup_bytes", "airtime_s"),
    *("eps_parameter", "eps_upload", "eps_run", "eps_audit"),
    *("origin_accuracy", "identity_accuracy", "attack_chance"),
    *("origin_shuffled_accuracy", "origin_known_matching_accuracy", "origin_known_contacts_accuracy"),
    *("origin_shadow_accuracy", "origin_shadow_matching_accuracy", "origin_shadow_contacts_accuracy"),
    *(
        "identity_adaptive_accuracy",
        "identity_shuffled_accuracy",
        "identity_privacy_score",
        "identity_advantage",
    ),
    *("eps_pair", "eps_peer", "eps_run_peer", "eps_run_zero_out", "eps_run_all_stages"),
    *("calibrated_mixing", "calibrated_sigma", "payload_bits", "rounds_released", "carries"),
    *("protocol_bytes", "protocol_airtime_s", "balanced_accuracy", "ensemble_accuracy"),
    *("time_loss_s", "waiting_time_s", "teleported", "never_inserted", "rejected", "non_finite_updates"),
    *("validation_score", "selected", "error"),
)
_OURS = ("origin", "identity")  # Their columns are above.


def table(sweep: SweepResult) -> tuple[list[str], list[dict[str, Any]]]:
    """After the fixed columns come the axes, and the figures of a user's own task or attack."""
    finished = [cell for cell in sweep.cells if cell.finished]
    own = [name for cell in finished for name in cell.utility]
    own += [name for c in finished if c.config["attack"]["name"] not in _OURS for name in c.attack_figures]
    own += [name for cell in finished for name in cell.stored_metrics]
    chosen = {cell.name for one in sweep.series for cell in one.cells}
    rows = [_row(cell) | {"selected": cell.name in chosen if sweep.select else None} for cell in sweep.cells]
    return list(dict.fromkeys([*COLUMNS, *sweep.axes, *own])), rows


def write(sweep: SweepResult, path: Path) -> None:
    columns, rows = table(sweep)
    write_csv(path, [columns, *([row.get(column) for column in columns] for row in rows)])


def write_csv(path: Path, rows: Iterable[Sequence[Any]], encoding: str = "utf-8") -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([_text(value) for value in row] for row in rows)


def place(cell: CellResult) -> dict[str, Any]:
    """What tells a cell from others, whatever the sweep varies."""
    config = cell.config
    return {
        **cell.axes,
        "cell": cell.name,
        **{group: config[group]["name"] for group in ("task", "mechanism", "link")},
        "epsilon": config["mechanism"].get("epsilon"),
        "epsilon_unit": cell.unit,
        "signature": config["signature"],
        "seed": config["seed"],
    }


def _row(cell: CellResult) -> dict[str, Any]:
    error = cell.detail if cell.status == "failed" else None
    return {**place(cell), "status": cell.status, **cell.metrics, **({"error": error} if error else {})}


def _text(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas, and an edge may well be called -E1.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else json.dumps(value, ensure_ascii=False)
