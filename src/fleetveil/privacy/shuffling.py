"""Amplification by shuffling: the bound against an aggregator that gets the uploads without their senders."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from fleetveil.privacy.accounting import MEANINGLESS_EPSILON, Bound, round_up
from fleetveil.privacy.events import Claim
from fleetveil.privacy.losses import Losses, compose

# Whether the theorem's conditions on the protocol hold, or else the one that fails.
Shuffling = Literal["amplifies", "not shuffled", "shared secret", "plug-in", "steered contacts"]

_WHY_NOT: dict[Shuffling, str] = {
    "not shuffled": "the aggregators verify each sender themselves",
    "shared secret": "the vehicles' outputs depend on a secret that they share",
    "plug-in": "nothing shows that a plug-in treats every vehicle alike",
    "steered contacts": "whether a vehicle is in a batch depends on its private model",
}
_LARGEST_BATCH = 5000  # A larger batch hides an upload at least as well, and this bounds the work.
_TAIL = 1e-15
_GRID_POINTS = 4000  # From a loss of zero to the largest.
_ROUNDING = 1e-11  # Of a sum of all outcomes' probabilities.


def clones(batch: int, local_epsilon: float) -> Losses:
    """Return the losses of a pair that dominates a shuffled batch of outputs of one ε₀-DP randomiser.

    Each of the other uploads is, with probability e^(−ε₀), a clone of the vehicle's own under one of the two
    inputs, each equally likely. The pair counts the clones of each kind, with the vehicle's upload among
    them (Feldman, McMillan and Talwar, "Hiding Among the Clones", 2021, Theorem 3.2).
    """
    from scipy.stats import binom

    clone_counts = binom(min(batch, _LARGEST_BATCH) - 1, math.exp(-local_epsilon))
    count = np.arange(clone_counts.ppf(_TAIL), clone_counts.isf(_TAIL) + 1)[:, None]
    of_first_kind = np.arange(count.max() + 2)
    with_own = clone_counts.pmf(count) * binom.pmf(of_first_kind - 1, count, 0.5)
    without_own = clone_counts.pmf(count) * binom.pmf(of_first_kind, count, 0.5)
    truthful = 1 / (1 + math.exp(-local_epsilon))
    p = truthful * with_own + (1 - truthful) * without_own
    q = (1 - truthful) * with_own + truthful * without_own
    kept = np.minimum(p, q) > 1e-300
    losses = Losses.from_pair(p[kept], q[kept], step=local_epsilon / _GRID_POINTS)
    # Whatever was left out counts as an infinite loss.
    return replace(losses, infinite=max(1 - float(p[kept].sum()), 0) + _ROUNDING)


def run_bound(claim: Claim, unshuffled: Bound, honest_batch: int) -> Bound | None:
    """Return the run's bound if every batch has so many honest uploads, or None without a pure ε₀ to use."""
    local_epsilon = claim.upload.pure_epsilon() if claim.upload else math.inf
    if claim.delta is None or not 0 < local_epsilon <= MEANINGLESS_EPSILON:
        return None
    bound = unshuffled.copy()
    bound["observer"] = "the aggregator behind the relay, without the operator's help"
    if honest_batch > 1 and bound["uploads"] > 0:
        losses = compose([(clones(honest_batch, local_epsilon), bound["uploads"])])
        epsilon = round_up(losses.epsilon(claim.delta))
        if epsilon < bound["epsilon"]:
            bound["epsilon"] = epsilon
            bound["method"] = f"amplification by shuffling, in batches of at least {honest_batch}"
    return bound


def why_not(shuffling: Shuffling) -> str:
    """Return the sentence for a cell with a relay in which no amplification is claimed."""
    reason = _WHY_NOT.get(shuffling, f"one upload has no pure ε of {MEANINGLESS_EPSILON} or less")
    return f"No amplification by shuffling is claimed, because {reason}."
