"""An attacker who knows the mechanism and the model's layout.

It averages each client's uploads over the rounds, so that noise cancels and the client's own drift stays.
It compares a new upload with those averages layer by layer, since small layers carry much of the signal
and little of the noise, and by its norm. And it knows that a client sends at most one upload a round.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

_MEMORIES = (1.0, 0.5)  # What is kept of an average in each round: all, and mostly the latest.
_MOST_WRONG_CLIENTS = 50  # Each upload is rehearsed against this many, so that large groups fit in memory.
_SINKHORN_PASSES = 20


class LabelledRound(NamedTuple):
    """A round whose senders the attacker is told."""

    updates: np.ndarray
    senders: np.ndarray  # Their places in the group.


class _Traits(NamedTuple):
    """What sets each of a round's uploads apart from the others."""

    directions: np.ndarray  # Each upload's direction, less the round's common one.
    sizes: np.ndarray  # The z-score of its norm's logarithm within the round.


def _traits(updates: np.ndarray) -> _Traits:
    lengths = _lengths(updates)
    directions = updates / lengths[:, None].astype(np.float32)
    if len(updates) > 1:
        directions = directions - directions.mean(axis=0)
    log_lengths = np.log(lengths)
    # Norms that differ only by rounding, as after clipping, tell nothing.
    spread = max(log_lengths.std(), 1e-5)
    return _Traits(directions, (log_lengths - log_lengths.mean()) / spread)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float)) + 1e-20)


class _Tracker:
    """Running averages of each client's uploads, one for each length of memory."""

    def __init__(self, clients: int, blocks: Sequence[int]) -> None:
        self._block_ends = np.cumsum([0, *blocks])
        self._direction_sums = np.zeros((len(_MEMORIES), clients, self._block_ends[-1]), dtype=np.float32)
        self._size_sums = np.zeros((len(_MEMORIES), clients))
        self._counts = np.zeros((len(_MEMORIES), clients))

    def compare(self, traits: _Traits) -> np.ndarray:
        """Return how like each client each upload is, shaped (uploads, clients, features)."""
        features = []
        for memory in range(len(_MEMORIES)):
            for start, end in pairwise(self._block_ends):
                uploads = traits.directions[:, start:end]
                clients = self._direction_sums[memory, :, start:end]
                cosines = uploads @ clients.T / np.outer(_lengths(uploads), _lengths(clients))
                features.append(cosines)
            counts = self._counts[memory]
            usual_sizes = self._size_sums[memory] / np.where(counts > 1e-3, counts, 1)
            features.append(-np.abs(traits.sizes[:, None] - usual_sizes))
        stacked = np.stack(features, axis=2)
        # What an upload shares with all clients, or a client with all uploads, decides no matching.
        stacked -= stacked.mean(axis=1, keepdims=True)
        if len(traits.sizes) > 1:
            stacked -= stacked.mean(axis=0)
        return stacked

    def add(self, traits: _Traits, belief: np.ndarray) -> None:
        """Add a round. `belief[upload, client]` is how likely that client is to have sent that upload."""
        added = belief.T.astype(np.float32) @ traits.directions
        for memory, kept in enumerate(_MEMORIES):
            self._direction_sums[memory] *= kept
            self._direction_sums[memory] += added
            self._size_sums[memory] = kept * self._size_sums[memory] + belief.T @ traits.sizes
            self._counts[memory] = kept * self._counts[memory] + belief.sum(axis=0)


class Adaptive:
    """Learns how to weigh its comparisons by matching each collected round against those before it."""

    def __init__(self, clients: int, blocks: Sequence[int], collected: Sequence[LabelledRound]) -> None:
        self._tracker = _Tracker(clients, blocks)
        features = []
        matches = []
        for position, (updates, senders) in enumerate(collected):
            traits = _traits(updates)
            is_sender = senders[:, None] == np.arange(clients)
            if position > 0:
                places_before_sender = (senders[:, None] - np.arange(clients)) % clients
                rehearsed = places_before_sender <= _MOST_WRONG_CLIENTS
                features.append(self._tracker.compare(traits)[rehearsed])
                matches.append(is_sender[rehearsed])
            self._tracker.add(traits, is_sender)
        self._weights = _fit_weights(np.concatenate(features), np.concatenate(matches)) if features else None

    def __call__(self, updates: np.ndarray) -> np.ndarray:
        """Match one round's uploads to clients, and go on averaging under the attacker's own belief."""
        from scipy.optimize import linear_sum_assignment
        from scipy.special import logsumexp

        traits = _traits(updates)
        features = self._tracker.compare(traits)
        scores = features.sum(axis=2) if self._weights is None else features @ self._weights
        # Sinkhorn's scaling gives each upload one sender, and each sender at most one upload.
        log_belief = scores.copy()
        for _ in range(_SINKHORN_PASSES):
            log_belief -= np.maximum(logsumexp(log_belief, axis=0), 0)
            log_belief -= logsumexp(log_belief, axis=1, keepdims=True)
        self._tracker.add(traits, np.exp(log_belief))
        _, senders = linear_sum_assignment(scores, maximize=True)
        return np.asarray(senders)


def _fit_weights(features: np.ndarray, matches: np.ndarray) -> np.ndarray | None:
    """Return a weight for each feature, or None unless there are both right and wrong pairings to fit."""
    from sklearn.linear_model import LogisticRegression

    if matches.all() or not matches.any():
        return None
    spread = features.std(axis=0) + 1e-9
    fitted = LogisticRegression(C=0.03).fit(features / spread, matches)
    # Each feature measures likeness, so a negative weight could only be fitted noise.
    return np.maximum(fitted.coef_[0], 0) / spread
