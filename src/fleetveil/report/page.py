"""`report.html`: one file that needs no other, and no network."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
from jinja2 import Environment, PackageLoader, StrictUndefined

import fleetveil
from fleetveil.files import write_text
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON
from fleetveil.report import figures, road_map, tables
from fleetveil.report.drawing import STYLE, data_uri
from fleetveil.report.results import Series, SweepResult, facets, links_of

_MOST_MAPS, _MOST_BARS = 4, 60


def write(sweep: SweepResult, path: Path) -> None:
    pages = Environment(
        loader=PackageLoader("fleetveil.report", "."), autoescape=True, undefined=StrictUndefined
    )
    with mpl.rc_context(STYLE):
        content = _content(sweep.series) if sweep.series else {}
    write_text(
        path, pages.get_template("page.html").render(sweep=sweep, version=fleetveil.__version__, **content)
    )


def _content(series: list[Series]) -> dict[str, Any]:
    table, barred = partial(tables.table, series), series[:_MOST_BARS]
    traffic = ["travel_time_s", "arrival_rate", "time_loss_s", "waiting_time_s"]
    participation = ["downlink_reach", "uplink_delivery", "updates_per_round", "airtime_s"]
    radio = ["uplink_latency_s", "uplink_bytes", "downlink_bytes", "setup_bytes"]
    charts = {
        "learning": figures.learning(series),
        "traffic": figures.dots(barred, traffic),
        "participation": figures.dots(barred, participation),
        "transfers": figures.transfers(series),
        "attack_progress": figures.attack_progress(series),
        "trade_off": figures.trade_off(series),
    }
    places = {
        json.dumps([one.config["scenario"], one.config["link"] | {"name": None}]): one.cells[0]
        for one in series
    }
    with_radio = [cell for cell in places.values() if "contacts" in cell.folders]
    return {
        "links": links_of(series),
        "radio_links": links_of(one for one in series if one.link != "ideal"),
        "abridged": len(series) > _MOST_BARS or len(facets(series)) > figures.MOST_PANELS,
        "maps": [(c, data_uri(road_map.draw(c))) for c in (with_radio or list(places.values()))[:_MOST_MAPS]],
        "charts": {name: figure and data_uri(figure) for name, figure in charts.items()},
        "overview": table(
            [
                *traffic[:2],
                "aggregation_mse",
                "uplink_bytes",
                "eps_parameter",
                "eps_run",
                "origin_accuracy",
            ],
            baselines=True,
        ),
        "traffic": table([*traffic, "teleported", "never_inserted"], baselines=True),
        "communication": table([*participation, "uplink_attempt_success"]),
        "sizes": table([*radio, "rejected"]),
        "privacy": tables.privacy(series),
        "attacks": tables.attacks(series),
        "audits": tables.audits(series),
        "paired": tables.paired(series),
        "violated": [one.label for one in series if one.cells[0].read("privacy")["audit"].get("violated")],
        "notes": {one.mechanism: note for one in series if (note := one.cells[0].read("privacy")["note"])},
        "vacuous": list(
            dict.fromkeys(
                one.mechanism for one in series if MEANINGLESS_EPSILON < one.mean("eps_run") < float("inf")
            )
        ),
    }
