"""The metrics of every mechanism. A table of one place has its columns in the order given here."""

from collections.abc import Mapping
from typing import Any

from fleetveil.metric import Metric, Place
from fleetveil.privacy.accounting import MEANINGLESS_EPSILON


def _proven(name: str, label: str, column: int | None = None, also_in: tuple[Place, ...] = ()) -> Metric:
    """Declare a proven ε. It is a promise, so the worst seed's stands for all."""
    shown_in: tuple[Place, ...] = ("privacy", *also_in)
    return Metric(
        name,
        label,
        better="lower",
        shown_in=shown_in,
        over_seeds="bound",
        column=column,
        vacuous_above=MEANINGLESS_EPSILON,
    )


EPS_UPLOAD = _proven("eps_upload", "ε per upload", column=25)
EPS_RUN = _proven("eps_run", "ε per run", column=26, also_in=("overview",))
EPS_RUN_PEER = _proven("eps_run_peer", "ε per run, against a peer", column=43)
EPS_RUN_ALL_STAGES = _proven("eps_run_all_stages", "ε per run, all stages", column=45)
# The overview has this one too, so that the run's ε under a trusted aggregator never stands there alone.
EPS_RUN_AGGREGATOR = _proven("eps_run_aggregator", "ε per run, against an aggregator", also_in=("overview",))
EPS_RUN_READER = _proven("eps_run_reader", "ε per run, against readers of the model")
EPS_RUN_SHUFFLED = _proven("eps_run_shuffled", "ε per run, behind the relay")
DELTA = Metric(
    "delta",
    "δ",
    format="{:g}",
    better="lower",
    shown_in=("privacy",),
    over_seeds="fixed",
    source="privacy.delta",
    column=7,
)
ROUNDS_RELEASED = Metric(
    "rounds_released",
    "rounds released",
    format="{:.1%}",
    better="higher",
    shown_in=(),
    source="rounds.released",
    column=49,
)

MECHANISM_METRICS: tuple[Metric, ...] = (
    Metric(
        "aggregation_mse",
        "aggregation MSE",
        format="{:.2e}",
        better="lower",
        shown_in=("overview", "trade_off", "paired", "participation"),
        axis_label="aggregation error (MSE)",
        column=14,
        at_least=0,
    ),
    _proven("eps_parameter", "ε per parameter", column=24, also_in=("overview",)),
    _proven("eps_pair", "ε_S: beside the others' bits", column=41),
    _proven("eps_peer", "ε_C: against a peer", column=42),
    EPS_UPLOAD,
    EPS_RUN,
    EPS_RUN_AGGREGATOR,
    EPS_RUN_READER,
    EPS_RUN_SHUFFLED,
    EPS_RUN_PEER,
    _proven("eps_run_zero_out", "ε per run, zero-out", column=44),
    EPS_RUN_ALL_STAGES,
    DELTA,
    Metric(
        "calibrated_mixing",
        "λ chosen",
        format="{:g}",
        shown_in=("privacy",),
        over_seeds="fixed",
        source="privacy.calibration.mixing",
        column=46,
    ),
    Metric(
        "calibrated_sigma",
        "σ chosen",
        shown_in=("privacy",),
        over_seeds="fixed",
        source="privacy.calibration.sigma",
        column=47,
    ),
    Metric("eps_audit", "ε that the audit measured", better="lower", shown_in=(), column=27, at_least=0),
    ROUNDS_RELEASED,
)


def has_vacuous_bound(metrics: Mapping[str, float]) -> bool:
    """Return whether a cell's ε for the whole run is too large to promise anything, or infinite."""
    return metrics.get(EPS_RUN.name, 0) > MEANINGLESS_EPSILON


def delta_and_adjacency(account: Mapping[str, Any]) -> tuple[float | None, str | None]:
    """Return what the run's ε in a cell's `privacy.json` is stated for. Both are None if it has no δ."""
    delta = account.get(DELTA.name)
    if delta is None:
        return None, None
    return delta, account["bounds"][EPS_RUN.name]["adjacency"]


def epsilons(account: Mapping[str, Any], eps_released: float | None) -> dict[str, float]:
    """Return each ε of a cell's `privacy.json` that still holds.

    `eps_released` is the run's ε with its ledger's later releases, if there were any.
    """
    found = {
        name: float(value) for name, value in account.items() if name.startswith("eps_") and value is not None
    }
    if eps_released:
        found[EPS_RUN.name] = min(max(eps_released, found[EPS_RUN.name]), found[EPS_RUN_ALL_STAGES.name])
        # These bounds are training's, and do not cover all that was shown.
        for name in (EPS_RUN_PEER.name, EPS_UPLOAD.name, "eps_upload_peer"):
            found.pop(name, None)
    return found
