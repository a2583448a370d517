"""What the report's sections on membership and inversion share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from fleetveil.attacks.observers import IN_WORDS
from fleetveil.metric import Metric
from fleetveil.privacy.metrics import EPS_RUN_AGGREGATOR
from fleetveil.report import tables
from fleetveil.report.blocks import Entry, Table
from fleetveil.report.results import Series
from fleetveil.sections.attacks import OTHER_LEAKS


def observer_of(series: Series) -> str:
    return IN_WORDS[series.config["attack"]["observer"]]


def mean_by_attacker(series: Series, attack: str, score: str) -> dict[str, float]:
    """Return one score of each of an attack's attackers, as a mean over the seeds."""
    by_seed = defaultdict(list)
    for cell in series.cells:
        for attacker, scores in cell.read("attacks")[attack]["by_attacker"].items():
            by_seed[attacker].append(scores[score])
    return {attacker: float(np.mean(values)) for attacker, values in by_seed.items()}


def table(
    name: str,
    strongest: Sequence[tuple[Series, str]],
    metrics: Sequence[Metric],
    caption: str,
) -> Table:
    """Return a row for each series, which is given with the label of its strongest attacker."""
    attackers = [
        Entry(attacker, f"as {observer_of(series)}", added={"observer": observer_of(series)}, is_prose=True)
        for series, attacker in strongest
    ]
    scores = tables.of_metrics(name, [series for series, _ in strongest], metrics, caption=caption)
    return scores.with_column("strongest attacker", attackers)


@OTHER_LEAKS.add
def unbounded_observer(series: Series) -> Iterator[str]:
    """Say so if the ε beside the attack's score is not against the attack's observer."""
    is_aggregator = series.config["attack"].get("observer") == "aggregator"
    if is_aggregator and math.inf in series.values(EPS_RUN_AGGREGATOR.name):
        yield "The ε does not hold against an aggregator, which sees every update."
