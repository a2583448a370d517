"""What fleetveil measures for each of the papers' claims. The claims and the verdicts are in the page."""

from doc_tables import disputes
from doc_tables.estimates import Estimate
from doc_tables.summaries import Cells, difference, ratio, relative_difference, summary

PAGE = "docs/validation.md"


def regions() -> dict[str, str]:
    return disputes.regions() | _radio() | _aggregation_error() | _identity() | _secure_aggregation()


def _saving(one: Estimate, other: Estimate) -> Estimate:
    """Return by what share `one` is less than `other`."""
    return relative_difference(one, other).times(-1)


def _radio() -> dict[str, str]:
    cells = summary("paper_v2i")
    floats = cells.where(mechanism="none")
    bits = cells.where(mechanism="cpq")

    def before_and_after(column: str, pattern: str) -> str:
        return f"from {floats.estimate(column):{pattern}} to {bits.estimate(column):{pattern}}"

    def beside_cpq(mechanism: str) -> str:
        noisy = cells.where(mechanism=mechanism)
        longer = difference(noisy.estimate("travel_time_s"), bits.estimate("travel_time_s"))
        error = ratio(noisy.estimate("aggregation_mse"), bits.estimate("aggregation_mse"))
        return f"{longer:.0f} s longer, with {error:.1f} times the aggregation error"

    smaller = _saving(bits.estimate("uplink_bytes"), floats.estimate("uplink_bytes"))
    more_updates = relative_difference(
        bits.estimate("updates_per_round"), floats.estimate("updates_per_round")
    )
    return {
        "upload": f"{smaller:.1%} smaller, at {bits.mean('uplink_bytes') / 1000:.2f} KB",
        "updates": before_and_after("updates_per_round", ".1f"),
        "more_updates": f"{more_updates:.0%}",
        "success": before_and_after("uplink_attempt_success", ".1%"),
        "latency": before_and_after("uplink_latency_s", ".3f"),
        "reach": f"{bits.estimate('downlink_reach'):.0%}",
        "gaussian": beside_cpq("gaussian"),
        "laplace": beside_cpq("laplace"),
        "small_signature": _attempts("FN-DSA-512"),
        "large_signature": _attempts("SLH-DSA-SHA2-128f"),
    }


def _attempts(signature: str) -> str:
    cells = summary("paper_signatures").where(mechanism="cpq", signature=signature)
    return f"{cells.mean('uplink_attempt_success'):.1%} succeed in {cells.mean('uplink_latency_s'):.2f} s"


def _aggregation_error() -> dict[str, str]:
    def saving(correlated: Cells, both: Cells) -> Estimate:
        independent = both.where(mechanism="ldp_fl")
        return _saving(correlated.estimate("aggregation_mse"), independent.estimate("aggregation_mse"))

    found = {}
    mixing = summary("paper_mixing")
    for share in (0.25, 0.75):
        found[f"mixing_{share}"] = f"{saving(mixing.where({'mechanism.mixing': share}), mixing):.1%}"
    found["mixing_1"] = f"{saving(mixing.where(mechanism='cpq'), mixing):.1%}"
    for epsilon in (0.3, 5):
        both = summary("paper_ideal").where(epsilon=epsilon)
        found[f"budget_{epsilon}"] = f"{saving(both.where(mechanism='cpq'), both).mean:.0%}"
    for vehicles in (10, 25, 50):
        both = summary("paper_population").where({"federation.clients": vehicles})
        found[f"fleet_{vehicles}"] = f"{saving(both.where(mechanism='cpq'), both):.0%}"
    return found


def _identity() -> dict[str, str]:
    cells = summary("paper_identity")
    undefended = cells.where({"federation.group_size": ""}, mechanism="none")
    partitions = {row["task.partition"] for row in undefended.rows}
    by_partition = [
        undefended.where({"task.partition": name}).mean("identity_accuracy") for name in partitions
    ]
    groups = [cells.where({"federation.group_size": size}).mean("identity_accuracy") for size in (2, 3, 5)]
    clipped = cells.where({"mechanism.sigma": 0, "mechanism.clip": 1})
    found = {
        "undefended": f"{min(by_partition):.3f} to {max(by_partition):.3f}",
        "undefended_model": f"{undefended.where({'task.partition': 'dirichlet'}).estimate('accuracy'):.3f}",
        "clipped": f"{clipped.estimate('identity_accuracy'):.3f}",
        "groups": "{:.3f}, {:.3f} and {:.3f}".format(*groups),
    }
    noisy = [cells.where({"mechanism.sigma": sigma, "mechanism.clip": 1}) for sigma in (0.1, 0.2)]
    for column in ("identity_accuracy", "identity_adaptive_accuracy", "accuracy"):
        found[f"noisy_{column}"] = " and ".join(f"{one.estimate(column):.3f}" for one in noisy)
    return found


def _secure_aggregation() -> dict[str, str]:
    cells = summary("paper_psa").where(epsilon=30)

    def setting(mechanism: str, stages: int | str, rotation: int | str = "") -> Cells:
        return cells.where({"mechanism.stages": stages, "mechanism.rotation": rotation}, mechanism=mechanism)

    def accuracies(one: Cells, other: Cells) -> str:
        return f"{one.estimate('accuracy'):.3f} and {other.estimate('accuracy'):.3f}"

    def payloads(one: Cells, other: Cells) -> str:
        return f"{one.mean('payload_bits'):.1f} and {other.mean('payload_bits'):.1f}"

    return {
        "one_stage": accuracies(setting("psa", 1), setting("skellam", "")),
        "four_stages": accuracies(setting("psa", 4), setting("ddg", 4)),
        "four_stages_bits": payloads(setting("psa", 4), setting("ddg", 4)),
        "rotated": accuracies(setting("psa", 4, 2), setting("ddg", 4, 2)),
        "rotated_bits": payloads(setting("psa", 4, 2), setting("ddg", 4, 2)),
    }
