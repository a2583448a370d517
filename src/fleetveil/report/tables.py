"""The report's tables, as rows of text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fleetveil.privacy.accounting import round_up
from fleetveil.report.figures import BASELINES
from fleetveil.report.results import Series

Format = Callable[[float], str]
_NOTHING = "–"


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: list[list[str]]


def _kilobytes(bytes_: float) -> str:
    return f"{bytes_ / 1000:,.2f}"


def epsilon_text(epsilon: float) -> str:
    if math.isinf(epsilon):
        return "no bound"
    return f"{math.ceil(epsilon):,}" if epsilon >= 1000 else f"{round_up(epsilon, 4):g}"


_WHOLE, _TENTHS, _PERCENT = "{:,.0f}".format, "{:,.1f}".format, "{:.1%}".format
_COLUMNS: dict[str, tuple[str, Format]] = {
    "travel_time_s": ("travel time (s)", _TENTHS),
    "arrival_rate": ("arrived", _PERCENT),
    "time_loss_s": ("time loss (s)", _TENTHS),
    "waiting_time_s": ("waiting (s)", _TENTHS),
    "teleported": ("teleported", _TENTHS),
    "never_inserted": ("never inserted", _TENTHS),
    "aggregation_mse": ("aggregation MSE", "{:.2e}".format),
    "updates_per_round": ("updates a round", _TENTHS),
    "downlink_reach": ("got the model", _PERCENT),
    "uplink_delivery": ("uploads delivered", _PERCENT),
    "uplink_attempt_success": ("attempts succeeded", _PERCENT),
    "uplink_latency_s": ("median latency (s)", "{:.3f}".format),
    "uplink_bytes": ("upload (KB)", _kilobytes),
    "downlink_bytes": ("model (KB)", _kilobytes),
    "setup_bytes": ("set-up (KB)", _kilobytes),
    "airtime_s": ("airtime a round (s)", _TENTHS),
    "rejected": ("objects rejected", _WHOLE),
    "eps_parameter": ("ε a parameter", epsilon_text),
    "eps_pair": ("ε_S: with the partner's bit", epsilon_text),
    "eps_peer": ("ε_C: against a peer", epsilon_text),
    "eps_upload": ("ε an upload", epsilon_text),
    "eps_run": ("ε the run", epsilon_text),
    "delta": ("δ", "{:g}".format),
    "origin_accuracy": ("origins found", _PERCENT),
    "origin_shuffled_accuracy": ("shuffled control", _PERCENT),
    "attack_chance": ("chance", _PERCENT),
}


def _text(one: Series, name: str) -> str:
    values = one.values(name)
    if not len(values):
        return _NOTHING
    # An ε is a promise, so the worst seed's stands for all.
    return _COLUMNS[name][1](float(values.max() if name.startswith("eps_") else values.mean()))


def table(series: Sequence[Series], names: Sequence[str], baselines: bool = False) -> Table:
    names = [name for name in names if any(len(one.values(name)) for one in series)]
    rows = [
        [one.label, one.link, str(len(one.cells)), *(_text(one, name) for name in names)] for one in series
    ]
    scenarios = {one.cells[0].folders["scenario"]: one for one in series} if baselines else {}
    for one in scenarios.values():
        which = f" (beside {one.label})" if len(scenarios) > 1 else ""
        for baseline, figures in one.baselines().items():
            texts = [_NOTHING if figures.get(n) is None else _COLUMNS[n][1](figures[n]) for n in names]
            rows.append([BASELINES[baseline] + which, _NOTHING, _NOTHING, *texts])
    return Table(["", "link", "seeds", *(_COLUMNS[name][0] for name in names)], rows)


def privacy(series: Sequence[Series]) -> Table:
    bounds = table(series, ["eps_parameter", "eps_pair", "eps_peer", "eps_upload", "eps_run", "delta"])
    bounds.heads.append("uploads of rounds")
    for one, row in zip(series, bounds.rows, strict=True):
        most = max(cell.read("privacy")["uploads"] for cell in one.cells)
        row.append(f"{most} of {one.config['federation']['rounds']}")
    return bounds
