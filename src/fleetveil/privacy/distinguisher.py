"""A lower bound on ε from samples of what an observer sees under two inputs.

One half of the trials chooses a set of outcomes S that tells the inputs apart. The other half estimates its
two probabilities, and P(S) ≤ e^ε·Q(S) + δ, with Clopper–Pearson limits on both, gives the bound.
"""

import numpy as np

_BINS = 64
_MOST_TRIALS_FOR_BINS = 50_000
_PRIOR_COUNT = 5  # It is added to each outcome's count, so that a rare outcome does not rank first by luck.


def lower_bound(one: np.ndarray, other: np.ndarray, error: float, delta: float) -> float:
    """Return a bound that is below the true ε with probability 1 − `error`.

    `one` and `other` are the samples under the two inputs, with a row for each feature and a column for
    each trial.
    """
    half = one.shape[1] // 2
    outcomes = _outcomes(one, other)
    kinds = outcomes.max() + 1
    choosing = np.stack([np.bincount(row[:half], minlength=kinds) for row in outcomes])
    counting = np.stack([np.bincount(row[half : 2 * half], minlength=kinds) for row in outcomes])

    candidates = []
    for likelier, rarer in [(0, 1), (1, 0)]:
        ratios = (choosing[rarer] + _PRIOR_COUNT) / (choosing[likelier] + _PRIOR_COUNT)
        order = np.argsort(ratios, kind="stable")
        hits = np.cumsum(choosing[:, order], axis=1)
        # A stricter level here keeps a lucky small set from being chosen.
        promise = _epsilon(hits[likelier], hits[rarer], half, error**2, delta)
        candidates.append((promise.max(), likelier, rarer, order[: promise.argmax() + 1]))
    _, likelier, rarer, chosen = max(candidates, key=lambda candidate: candidate[0])

    hits = counting[:, chosen].sum(axis=1)
    return max(float(_epsilon(hits[likelier], hits[rarer], half, error, delta)), 0.0)


def _outcomes(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return a row for each input that numbers each trial by the bins in which its features fall."""
    trials = one.shape[1]
    trials_for_bins = min(trials // 2, _MOST_TRIALS_FOR_BINS)
    outcomes = np.zeros((2, trials), dtype=int)
    for under_one, under_other in zip(one, other, strict=True):
        feature = np.stack([under_one, under_other])
        edges = _edges(feature[:, :trials_for_bins].ravel())
        outcomes = outcomes * (len(edges) + 1) + np.searchsorted(edges, feature)
    return outcomes


def _edges(values: np.ndarray) -> np.ndarray:
    """Return edges that keep a few distinct values apart, or that cut many into bins of equal mass."""
    distinct = np.unique(values)
    if len(distinct) <= _BINS:
        return np.asarray((distinct[1:] + distinct[:-1]) / 2)
    return np.unique(np.quantile(values, np.linspace(0, 1, _BINS + 1)[1:-1]))


def _epsilon(many: np.ndarray, few: np.ndarray, trials: int, error: float, delta: float) -> np.ndarray:
    """Return ln((P − δ)/Q), for P at its lower Clopper–Pearson limit and Q at its upper one."""
    at_least = lower_limit(many, trials, error / 2)
    at_most = upper_limit(few, trials, error / 2)
    return np.asarray(np.log(np.maximum(at_least - delta, 1e-300) / at_most))


def lower_limit(hits: np.ndarray, trials: int, error: float) -> np.ndarray:
    """Return Clopper and Pearson's limit, which is below the true chance with probability 1 − `error`."""
    from scipy.special import betaincinv

    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, error), 0)


def upper_limit(hits: np.ndarray, trials: int, error: float) -> np.ndarray:
    """Return Clopper and Pearson's limit, which is above the true chance with probability 1 − `error`."""
    from scipy.special import betaincinv

    return np.where(hits < trials, betaincinv(hits + 1, np.maximum(trials - hits, 1), 1 - error), 1)
