"""An attacker who knows the mechanism and the model's layout.

It averages each client's uploads over the rounds, so that noise cancels and the client's own drift stays.
It compares a new upload with those averages layer by layer, since small layers carry much of the signal
and little of the noise, and by its norm. And it knows that a client sends at most one upload a round.
"""

from collections.abc import Sequence

import numpy as np

_MEMORIES = (1.0, 0.5)  # What is kept of an average in each round: all, and mostly the latest.


class Tracker:
    """Running averages for each client, and the features of each pairing of an upload with a client."""

    def __init__(self, clients: int, blocks: Sequence[int]) -> None:
        self._ends = np.cumsum([0, *blocks])
        self._sums = np.zeros((len(_MEMORIES), clients, self._ends[-1]), dtype=np.float32)
        self._size_sums, self._counts = (
            np.zeros((len(_MEMORIES), clients)),
            np.zeros((len(_MEMORIES), clients)),
        )

    def compare(self, own: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Shaped (uploads, clients, features)."""
        features = []
        for sums, size_sums, counts in zip(self._sums, self._size_sums, self._counts, strict=True):
            for start, end in zip(self._ends, self._ends[1:], strict=False):
                rows, averages = own[:, start:end], sums[:, start:end]
                features.append(rows @ averages.T / np.outer(_lengths(rows), _lengths(averages)))
            known = counts > 1e-3
            features.append(-np.abs(sizes[:, None] - size_sums / np.where(known, counts, 1)))
        stacked = np.stack(features, axis=2)
        # What an upload shares with all clients, or a client with all uploads, decides no matching.
        stacked -= stacked.mean(axis=1, keepdims=True)
        return np.asarray(stacked - stacked.mean(axis=0) * (len(own) > 1))

    def add(self, own: np.ndarray, sizes: np.ndarray, belief: np.ndarray) -> None:
        """`belief` is (uploads, clients): how likely each client is to have sent each upload."""
        added = belief.T.astype(np.float32) @ own
        for at, memory in enumerate(_MEMORIES):
            self._sums[at] *= memory
            self._sums[at] += added
            self._size_sums[at] = memory * self._size_sums[at] + belief.T @ sizes
            self._counts[at] = memory * self._counts[at] + belief.sum(axis=0)


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float)) + 1e-20)


def _own_part(updates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each upload's direction less the round's common one, and its norm's standing in the round."""
    lengths = _lengths(updates)
    directions, sizes = updates / lengths[:, None].astype(np.float32), np.log(lengths)
    common = directions.mean(axis=0) * (len(updates) > 1)
    # Norms that differ only by rounding, as after clipping, tell nothing.
    return directions - common, (sizes - sizes.mean()) / max(sizes.std(), 1e-5)


class Adaptive:
    def __init__(
        self, clients: int, blocks: Sequence[int], collected: Sequence[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        """Each collected round is its uploads, and their senders' places in the group."""
        from sklearn.linear_model import LogisticRegression

        self._tracker, pairs, matches = Tracker(clients, blocks), [], []
        for at, (updates, senders) in enumerate(collected):
            own, sizes = _own_part(updates)
            truth = senders[:, None] == np.arange(clients)
            if at:  # It rehearses: each round against the averages of those before it.
                kept = truth | ((senders[:, None] - np.arange(clients)) % clients <= 50)
                pairs.append(self._tracker.compare(own, sizes)[kept])
                matches.append(truth[kept])
            self._tracker.add(own, sizes, truth)
        self._weights: np.ndarray | None = None
        if pairs and np.ptp(np.concatenate(matches).astype(int)):
            rehearsed = np.concatenate(pairs)
            spread = rehearsed.std(axis=0) + 1e-9
            fitted = LogisticRegression(C=0.03).fit(rehearsed / spread, np.concatenate(matches))
            self._weights = np.maximum(fitted.coef_[0], 0) / spread

    def __call__(self, updates: np.ndarray) -> np.ndarray:
        """Matches one round's uploads to clients, and goes on averaging under its own belief."""
        from scipy.optimize import linear_sum_assignment
        from scipy.special import logsumexp

        own, sizes = _own_part(updates)
        features = self._tracker.compare(own, sizes)
        scores = features.sum(axis=2) if self._weights is None else features @ self._weights
        belief = scores.copy()
        for _ in range(20):  # Sinkhorn's scaling: one sender an upload, and at most one upload a sender.
            belief -= np.maximum(logsumexp(belief, axis=0), 0)
            belief -= logsumexp(belief, axis=1, keepdims=True)
        self._tracker.add(own, sizes, np.exp(belief))
        return np.asarray(linear_sum_assignment(scores, maximize=True)[1])
