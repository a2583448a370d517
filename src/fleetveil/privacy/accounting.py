"""From a mechanism's claim and the uploads begun to the figures that a report may print."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import lru_cache
from typing import Any

from fleetveil.privacy import rdp
from fleetveil.privacy.events import ADJACENCY, Claim, Event
from fleetveil.privacy.losses import Losses, compose

MEANINGLESS_EPSILON = 20  # e²⁰ is half a billion: such a bound rules out no attack.


@dataclass(frozen=True)
class Bound:
    epsilon: float
    delta: float | None
    unit: str
    observer: str
    uploads: int
    method: str
    adjacency: str = ADJACENCY


def epsilon_text(epsilon: float) -> str:
    if math.isinf(epsilon):
        return "no bound"
    return f"{math.ceil(epsilon):,}" if epsilon >= 1000 else f"{round_up(epsilon, 4):g}"


def lower_text(epsilon: float) -> str:
    """A lower bound is rounded down."""
    return f"{math.floor(epsilon * 1000) / 1000:g}"


def round_up(epsilon: float, digits: int = 9) -> float:
    """An ε to so many significant digits, never below its value."""
    if not math.isfinite(epsilon):
        return epsilon
    return float(Context(prec=digits, rounding=ROUND_CEILING).plus(Decimal(repr(epsilon))))


def tight_epsilon(event: Event, uploads: int, delta: float) -> float:
    """One pair dominates every upload, so its composition also covers inputs that are chosen adaptively."""
    if (one := _losses(event)) is None:
        return math.inf
    return (one if uploads == 1 else compose([(one, uploads)])).epsilon(delta)


@lru_cache(maxsize=4)
def _losses(event: Event) -> Losses | None:
    return event.losses()


def composed(claim: Claim, uploads: int) -> tuple[float, str]:
    """The least proven ε of so many uploads against the RSU, and the method that gave it."""
    if uploads == 0:
        return 0.0, "nothing was sent"
    if claim.upload is None or claim.delta is None:
        return math.inf, "no bound"
    return min(
        (rdp.epsilon(claim.upload, uploads, claim.delta), "RDP, Canonne–Kamath–Steinke conversion"),
        (tight_epsilon(claim.upload, uploads, claim.delta), "privacy-loss distribution of a dominating pair"),
        (uploads * claim.upload.pure_epsilon(), "sum of the pure ε of every parameter"),
    )


def account(claim: Claim, rounds: int, uploads: int) -> dict[str, Any]:
    """The content of `privacy.json`, for the client who began `uploads` uploads in `rounds` rounds."""
    bounds = {}
    for name, epsilon, observer in [
        ("eps_parameter", claim.eps_parameter, "sees this one output"),
        ("eps_pair", claim.eps_pair, "sees this output and the other vehicles', and knows the pairing"),
        ("eps_peer", claim.eps_peer, "a group member, who knows the shared value"),
    ]:
        if math.isnan(epsilon):
            continue
        method = "closed form" if math.isfinite(epsilon) else "no bound"
        bounds[name] = Bound(round_up(epsilon), claim.delta_parameter, "parameter", observer, 1, method)
    for unit, count in [("upload", 1), ("run", uploads)]:
        for suffix, seen, observer in [
            ("", claim, "the RSU, which sees every payload"),
            (
                "_peer",
                replace(claim, upload=claim.upload_to_peer),
                "a group member, or an RSU that one helps",
            ),
        ]:
            epsilon, method = composed(seen, count)
            bounds[f"eps_{unit}{suffix}"] = Bound(
                round_up(epsilon), claim.delta, unit, observer, count, method
            )
    for name, variant in claim.variants.items():
        epsilon, method = composed(replace(claim, upload=variant.upload), uploads)
        bounds[f"eps_run_{name}"] = Bound(
            round_up(epsilon), claim.delta, "run", variant.observer, uploads, method, variant.adjacency
        )
    conversions = {"classic": rdp.classic, "canonne_kamath_steinke": rdp.canonne_kamath_steinke}
    by_rdp = {
        f"eps_{unit}_{name}": round_up(rdp.epsilon(claim.upload, count, claim.delta, convert))
        for unit, count in [("upload", 1), ("run", uploads)]
        for name, convert in conversions.items()
        if claim.upload and claim.delta
    }
    return {
        **dict.fromkeys(("eps_parameter", "eps_pair", "eps_peer")),
        **{name: bound.epsilon for name, bound in bounds.items()},
        "delta": claim.delta,
        "rounds": rounds,
        "uploads": uploads,
        "note": claim.note,
        "design": dict(claim.design),
        "rdp": by_rdp,
        "bounds": {name: asdict(bound) for name, bound in bounds.items()},
    }


def worst(accounts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Of several groups' accounts, each figure's weakest."""
    bounds = {
        name: max((one["bounds"][name] for one in accounts), key=lambda b: b["epsilon"])
        for name in accounts[0]["bounds"]
    }
    weakest = max(accounts, key=lambda one: one["eps_run"])
    return weakest | {name: bound["epsilon"] for name, bound in bounds.items()} | {"bounds": bounds}
