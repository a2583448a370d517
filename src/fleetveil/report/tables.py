"""The report's tables, as rows of text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fleetveil.privacy.accounting import epsilon_text, lower_text
from fleetveil.report.figures import ATTACKERS, BASELINES
from fleetveil.report.results import Series
from fleetveil.report.statistics import COMPARED, cluster_bootstrap, differences, half_width

Format = Callable[[float], str]
_NOTHING = "–"


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: list[list[str]]


def _kilobytes(bytes_: float) -> str:
    return f"{bytes_ / 1000:,.2f}"


_WHOLE, _TENTHS, _PERCENT = "{:,.0f}".format, "{:,.1f}".format, "{:.1%}".format
_COLUMNS: dict[str, tuple[str, Format]] = {
    "travel_time_s": ("travel time (s)", _TENTHS),
    "arrival_rate": ("arrived", _PERCENT),
    "time_loss_s": ("time loss (s)", _TENTHS),
    "waiting_time_s": ("waiting (s)", _TENTHS),
    "teleported": ("teleported", _TENTHS),
    "never_inserted": ("never inserted", _TENTHS),
    "aggregation_mse": ("aggregation MSE", lambda mse: f"{mse:.2e}" if mse else "0"),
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
    "eps_pair": ("ε_S: beside the others' bits", epsilon_text),
    "eps_peer": ("ε_C: against a peer", epsilon_text),
    "eps_upload": ("ε an upload", epsilon_text),
    "eps_run": ("ε the run", epsilon_text),
    "eps_run_peer": ("ε the run, against a peer", epsilon_text),
    "calibrated_mixing": ("λ chosen", "{:g}".format),
    "calibrated_sigma": ("σ chosen", "{:.4g}".format),
    "delta": ("δ", "{:g}".format),
    "origin_accuracy": ("origins found", _PERCENT),
}
_FIXED = {
    "uplink_bytes",
    "downlink_bytes",
    "delta",
    "calibrated_mixing",
    "calibrated_sigma",
}  # No seed changes these.


def _mean_and_interval(name: str, values: np.ndarray, signed: bool = False) -> str:
    if not len(values):
        return _NOTHING
    text, mean, spread = _COLUMNS[name][1], float(values.mean()), half_width(values)
    sign = "−" if mean < 0 else "+" * signed
    if math.isnan(spread) or name in _FIXED or not values.any():
        return sign + text(abs(mean))
    return f"{sign}{text(abs(mean))} ± {'over 100%' if text == _PERCENT and spread > 1 else text(spread)}"


def _text(one: Series, name: str) -> str:
    values = one.values(name)
    if name.startswith("eps_") and len(values):  # An ε is a promise, so the worst seed's stands for all.
        return _COLUMNS[name][1](float(values.max()))
    return _mean_and_interval(name, values)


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
    bounds = table(
        series,
        [
            "eps_parameter",
            "eps_pair",
            "eps_peer",
            "eps_upload",
            "eps_run",
            "eps_run_peer",
            "delta",
            "calibrated_mixing",
            "calibrated_sigma",
        ],
    )
    bounds.heads.append("uploads of rounds")
    for one, row in zip(series, bounds.rows, strict=True):
        most = max(cell.read("privacy")["uploads"] for cell in one.cells)
        row.append(f"{most} of {one.config['federation']['rounds']}")
    return bounds


def audits(series: Sequence[Series]) -> Table:
    """Each view's measured lower bound beside its proven upper bound."""
    rows = []
    for one in series:
        if audit := one.cells[0].read("privacy")["audit"]:
            views = [
                f"{lower_text(v['lower'])} ≤ ε ≤ {epsilon_text(float(v['proven']))}"
                for v in audit["views"].values()
            ]
            facts = [f"{audit['delta']:g}", f"{audit['confidence']:.1%}"]
            rows.append([one.label, *(view.replace(" ≤ no bound", ", no bound") for view in views), *facts])
    return Table(
        ["", "output alone", "with the partner's", "to a peer", "to the RSU", "δ", "confidence"], rows
    )


def attacks(series: Sequence[Series]) -> Table:
    rows = []
    for one in series:
        for name, seeds in one.attackers().items():
            accuracy, control = (
                np.mean([scores[key] for scores in seeds]) for key in ("accuracy", "shuffled_accuracy")
            )
            low, high = cluster_bootstrap([scores["accuracy_by_vehicle"] for scores in seeds])
            shares = [
                _PERCENT(accuracy),
                f"{low:.0%} to {high:.0%}",
                _PERCENT(control),
                _PERCENT(one.mean("attack_chance")),
            ]
            rows.append([one.label, one.link, ATTACKERS[name], *shares])
    return Table(
        ["", "link", "attacker", "origins found", "95% interval", "shuffled control", "chance"], rows
    )


def paired(series: Sequence[Series]) -> Table:
    pairs = list(differences(series))
    names = [name for name in COMPARED if any(len(pair.values(name)) for pair in pairs)]
    rows = [
        [
            f"{pair.one.label} − {pair.other.label}",
            pair.one.link,
            str(len(pair.values("updates_per_round"))),
            *(_mean_and_interval(name, pair.values(name), signed=True) for name in names),
        ]
        for pair in pairs
    ]
    return Table(["", "link", "seeds", *(_COLUMNS[name][0] for name in names)], rows)
