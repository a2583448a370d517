"""`report.html`: one file that needs no other, and no network."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

import fleetveil
from fleetveil.files import write_text
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON
from fleetveil.report import export, figures, methods, road_map, tables
from fleetveil.report.drawing import STYLE, data_uri, svg
from fleetveil.report.results import CellResult, Series, SweepResult, facets, links_of
from fleetveil.report.tables import Table

_MOST_MAPS, _MOST_BARS = 4, 60
_COMMUNICATION = [
    "downlink_reach",
    "uplink_delivery",
    "updates_per_round",
    "airtime_s",
    "uplink_attempt_success",
]
_NOT_ON_THE_MAP = dict.fromkeys(["name", "resume", "broadcast"])
_IDENTITY = ["identity_accuracy", "identity_adaptive_accuracy"]


def write(sweep: SweepResult, folder: Path) -> None:
    """The page, and beside it each of its parts for a paper."""
    pages = Environment(
        loader=PackageLoader("fleetveil.report", "."), autoescape=True, undefined=StrictUndefined
    )
    content: dict[str, Any] = {}
    if series := sweep.series:
        content = {
            **_facts(series),
            "tables": _tables(sweep),
            "methods": methods.paragraph(sweep),
            "charts": {},
        }
        with mpl.rc_context(STYLE):
            for name, figure in _charts(series, content["maps"]).items():
                content["charts"][name] = figure and data_uri(
                    export.figure(folder, name, figure, svg(figure))
                )
        for name, table in content["tables"].items():
            export.table(folder, name, table)
        export.paragraph(folder, content["methods"])
    page = pages.get_template("page.html").render(sweep=sweep, version=fleetveil.__version__, **content)
    write_text(folder / "report.html", page)


def _utility(series: list[Series]) -> list[str]:
    return list(dict.fromkeys(name for one in series for name in one.cells[0].utility))


def _charts(series: list[Series], maps: dict[str, CellResult]) -> dict[str, Figure | None]:
    barred, utility = series[:_MOST_BARS], _utility(series)
    return {
        "learning": figures.learning(series),
        "utility": figures.dots(barred, [*utility[: 4 if "travel_time_s" in utility else 1], *_IDENTITY]),
        "participation": figures.dots(
            barred, ["downlink_reach", "updates_per_round", "airtime_s", "aggregation_mse"]
        ),
        "transfers": figures.transfers(series),
        "attack_progress": figures.attack_progress(series),
        "trade_off": figures.trade_off(series),
        **{name: road_map.draw(cell) for name, cell in maps.items()},
    }


def _tables(sweep: SweepResult) -> dict[str, Table]:
    series = sweep.series
    table, summed = partial(tables.table, series), [one for one in series if len(one.values("payload_bits"))]
    headline = {
        name: None for one in series for name in one.cells[0].utility[:2] if name != "balanced_accuracy"
    }
    costs = ["aggregation_mse", "uplink_bytes", "eps_parameter", "eps_run"]
    attacked = [*{f"{one.attack}_accuracy": None for one in series}, _IDENTITY[1]]
    secure = ["payload_bits", "rounds_released", "carries", "clipped_coordinates", "protocol_bytes"]
    stored = [*{name: None for one in series for name in one.cells[0].stored_metrics}]
    return {
        "overview": table([*headline, *costs, *attacked], baselines=True),
        "tuning": tables.tuning(sweep),
        "paired": tables.paired(series),
        "utility": table(_utility(series), baselines=True),
        "communication": table(_COMMUNICATION),
        "sizes": table(["uplink_latency_s", "uplink_bytes", "downlink_bytes", "setup_bytes", "rejected"]),
        "secure": tables.table(summed, [*secure, "protocol_airtime_s", "backhaul_bytes"]),
        "phases": tables.phases(series),
        "privacy": tables.privacy(series),
        "audits": tables.audits(series),
        "attacks": tables.attacks(series),
        "further": table(stored) if stored else Table([], []),
    }


def _facts(series: list[Series]) -> dict[str, Any]:
    places = {
        json.dumps([one.config["scenario"], one.config["link"] | _NOT_ON_THE_MAP], sort_keys=True): one.cells[
            0
        ]
        for one in series
        if "scenario" in one.cells[0].folders
    }
    mapped = [cell for cell in places.values() if "contacts" in cell.folders] or list(places.values())
    privacy, utility = [(one, one.cells[0].read("privacy")) for one in series], _utility(series)
    return {
        "links": links_of(series),
        "radio_links": links_of(one for one in series if one.link != "ideal"),
        "abridged": len(series) > _MOST_BARS or len(facets(series)) > figures.MOST_PANELS,
        "maps": {f"map_{at}": cell for at, cell in enumerate(mapped[:_MOST_MAPS], start=1)},
        "routed": "travel_time_s" in utility,
        "supervised": "balanced_accuracy" in utility,
        "ensembles": "ensemble_accuracy" in utility,
        "attack_names": {one.attack for one in series},
        "violated": [one.label for one, own in privacy if own["audit"].get("violated")],
        "notes": list(dict.fromkeys((one.mechanism, own["note"]) for one, own in privacy if own["note"])),
        "vacuous": [
            *{
                one.mechanism: None
                for one in series
                if MEANINGLESS_EPSILON < one.mean("eps_run") < float("inf")
            }
        ],
    }
