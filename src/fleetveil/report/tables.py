"""The report's tables, as rows of text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fleetveil.attacks.identity import classifiers
from fleetveil.attacks.identity.scoring import advantage
from fleetveil.privacy.accounting import epsilon_text, lower_text
from fleetveil.report.figures import ATTACKERS, BASELINES
from fleetveil.report.results import Series, SweepResult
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
    "identity_accuracy": ("senders found", _PERCENT),
    "identity_adaptive_accuracy": ("senders found, adaptive", _PERCENT),
    "accuracy": ("accuracy", _PERCENT),
    "balanced_accuracy": ("balanced accuracy", _PERCENT),
    "ensemble_accuracy": ("accuracy of the groups' vote", _PERCENT),
    "eps_run_zero_out": ("ε the run, zero-out", epsilon_text),
    "eps_run_all_stages": ("ε the run, all stages", epsilon_text),
    "payload_bits": ("bits a parameter", "{:.2f}".format),
    "rounds_released": ("rounds released", _PERCENT),
    "carries": ("carries", _WHOLE),
    "clipped_coordinates": ("coordinates clipped", "{:.2%}".format),
    "protocol_bytes": ("extra messages a round (KB)", lambda bytes_: _WHOLE(bytes_ / 1000)),
    "protocol_airtime_s": ("their airtime (s)", _TENTHS),
    "backhaul_bytes": ("by wire (KB)", lambda bytes_: _WHOLE(bytes_ / 1000)),
    "validation_score": ("validation score", "{:.4g}".format),
}
# No seed changes these.
_FIXED = {"uplink_bytes", "downlink_bytes", "delta", "calibrated_mixing", "calibrated_sigma", "payload_bits"}


def _column(name: str) -> tuple[str, Format]:
    """A user's own task may have figures of any name."""
    return _COLUMNS.get(name, (name, "{:.4g}".format))


def _mean_and_interval(name: str, values: np.ndarray, signed: bool = False) -> str:
    if not len(values):
        return _NOTHING
    text, mean, spread = _column(name)[1], float(values.mean()), half_width(values)
    sign = "−" if mean < 0 else "+" * signed
    if math.isnan(spread) or name in _FIXED or not values.any():
        return sign + text(abs(mean))
    return f"{sign}{text(abs(mean))} ± {'over 100%' if text == _PERCENT and spread > 1 else text(spread)}"


def _text(one: Series, name: str) -> str:
    values = one.values(name)
    if name.startswith("eps_") and len(values):  # An ε is a promise, so the worst seed's stands for all.
        return _column(name)[1](float(values.max()))
    return _mean_and_interval(name, values)


def table(series: Sequence[Series], names: Sequence[str], baselines: bool = False) -> Table:
    names = [name for name in names if any(len(one.values(name)) for one in series)]
    rows = [
        [one.label, one.link, str(len(one.cells)), *(_text(one, name) for name in names)] for one in series
    ]
    scenarios = {one.cells[0].folders["scenario"]: one for one in series if baselines and one.baselines()}
    for one in scenarios.values():
        which = f" (beside {one.label})" if len(scenarios) > 1 else ""
        for baseline, figures in one.baselines().items():
            texts = [_NOTHING if figures.get(n) is None else _column(n)[1](figures[n]) for n in names]
            rows.append([BASELINES[baseline] + which, _NOTHING, _NOTHING, *texts])
    declared = {m.name: m.label for one in series for m in one.cells[0].declared}
    return Table(["", "link", "seeds", *(declared.get(name, _column(name)[0]) for name in names)], rows)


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
            "eps_run_zero_out",
            "eps_run_all_stages",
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
        chance, attackers = one.mean("attack_chance"), one.attackers()
        # With many settings, the paper's five classifiers are left to attacks.json.
        for name in [name for name in attackers if len(series) <= 6 or name not in classifiers.NAMES]:
            seeds = attackers[name]
            accuracy = float(np.mean([scores["accuracy"] for scores in seeds]))
            control = float(np.mean([scores.get("shuffled_accuracy", math.nan) for scores in seeds]))
            clusters = [scores["accuracy_by_vehicle"] for scores in seeds if "accuracy_by_vehicle" in scores]
            interval = "{:.0%} to {:.0%}".format(*cluster_bootstrap(clusters)) if clusters else _NOTHING
            shares = [
                _PERCENT(accuracy),
                interval,
                _NOTHING if math.isnan(control) else _PERCENT(control),
                _PERCENT(chance),
            ]
            scores = [f"{1 - accuracy:.3f}", f"{advantage(accuracy, chance):z.3f}".replace("-", "−")]
            rows.append([one.label, one.link, ATTACKERS.get(name, name), *shares, *scores])
    heads = ["found", "95% interval", "shuffled control", "chance", "privacy score", "advantage"]
    return Table(["", "link", "attacker", *heads], rows)


def phases(series: Sequence[Series]) -> Table:
    """What each exchange of a round costs, where a round has more than the model and the upload."""
    rows = []
    for one in series:
        if len(one.values("protocol_bytes")) and one.link != "ideal":
            rounds = one.config["federation"]["rounds"] * len(one.cells)
            attempts = one.attempts("bytes", "delivered", "airtime_s")
            for phase, own in attempts.groupby("phase", sort=False):
                sizes = _kilobytes(own["bytes"].mean()), _TENTHS(own["delivered"].sum() / rounds)
                rows.append(
                    [one.label, one.link, str(phase), *sizes, f"{own['airtime_s'].sum() / rounds:.2f}"]
                )
    return Table(
        ["", "link", "phase", "one object (KB)", "successful attempts a round", "airtime a round (s)"], rows
    )


def tuning(sweep: SweepResult) -> Table:
    tried = [one for contest in sweep.candidates for one in contest] if sweep.select else []
    found = table(tried, ["validation_score"])
    found.heads.append("chosen")
    for one, row in zip(tried, found.rows, strict=True):
        row.append("yes" if any(one is best for best in sweep.series) else "")
    return found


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
    return Table(["", "link", "seeds", *(_column(name)[0] for name in names)], rows)
