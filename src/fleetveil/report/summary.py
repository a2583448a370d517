"""`summary.csv`: a row for each cell."""

import csv
import json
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
    *("eps_pair", "eps_peer", "eps_run_peer", "calibrated_mixing", "calibrated_sigma"),
    *(
        "time_loss_s",
        "waiting_time_s",
        "teleported",
        "never_inserted",
        "rejected",
        "non_finite_updates",
        "error",
    ),
)


def write(sweep: SweepResult, path: Path) -> None:
    columns = [*COLUMNS, *(axis for axis in sweep.axes if axis not in COLUMNS)]
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in map(_row, sweep.cells):
            writer.writerow([_text(row.get(column)) for column in columns])


def _row(cell: CellResult) -> dict[str, Any]:
    config = cell.config
    return {
        **cell.axes,
        "cell": cell.name,
        "status": cell.status,
        **{group: config[group]["name"] for group in ("task", "mechanism", "link")},
        "epsilon": config["mechanism"].get("epsilon"),
        "epsilon_unit": cell.unit,
        "signature": config["signature"],
        "seed": config["seed"],
        "error": cell.detail if cell.status == "failed" else None,
        **cell.figures,
    }


def _text(value: Any) -> str:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas, and an edge may well be called -E1.
        return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else json.dumps(value, ensure_ascii=False)
