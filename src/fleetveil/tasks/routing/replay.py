"""A vehicle's experience."""

from typing import NamedTuple

import numpy as np


class Transitions(NamedTuple):
    """Arrays with the same leading dimensions."""

    states: np.ndarray
    actions: np.ndarray  # One-hot.
    rewards: np.ndarray
    discounts: np.ndarray  # γ, or 0 at the destination.
    next_states: np.ndarray
    next_masks: np.ndarray  # Added to the next Q-values: 0, or −∞ for a turn left out.


class Replay:
    """A ring of the latest transitions, a row each, so that a batch is one gather."""

    def __init__(self, capacity: int, state_width: int, actions: int) -> None:
        ends = np.cumsum([state_width, actions, 1, 1, state_width, actions]).tolist()
        self._columns = [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
        self.rows = np.zeros((capacity, ends[-1]), dtype=np.float32)  # Pages are taken as they fill.
        self.stored = 0

    def __len__(self) -> int:
        return min(self.stored, len(self.rows))

    def add(self, transitions: Transitions) -> None:
        rows = np.column_stack(transitions)
        self.rows[np.arange(self.stored, self.stored + len(rows)) % len(self.rows)] = rows
        self.stored += len(rows)

    def sample(self, steps: int, batch: int, rng: np.random.Generator) -> Transitions:
        """Uniformly and with replacement, shaped (steps, batch, width)."""
        rows = self.rows[rng.integers(len(self), size=(steps, batch))]
        return Transitions(*(rows[..., column] for column in self._columns))
