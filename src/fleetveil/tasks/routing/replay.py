"""A vehicle's experience."""

from typing import NamedTuple

import numpy as np


class Transitions(NamedTuple):
    """Arrays with a row for each transition."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray  # γ, or 0 at the destination.
    next_states: np.ndarray
    next_masks: np.ndarray  # Added to the next Q-values: 0, or −∞ for a turn left out.


class Replay:
    """A ring of the latest transitions, with each one's fields side by side in a row."""

    def __init__(self, capacity: int, width: int, actions: int) -> None:
        end = 2 * width + 3
        self._columns: tuple[slice | int, ...] = (
            slice(width),
            width,
            width + 1,
            width + 2,
            slice(width + 3, end),
            slice(end, None),
        )
        self.rows = np.zeros((capacity, end + actions), dtype=np.float32)  # Pages are taken as they fill.
        self.stored = 0

    def __len__(self) -> int:
        return min(self.stored, len(self.rows))

    def add(self, transitions: Transitions) -> None:
        count, capacity = len(transitions.actions), len(self.rows)
        start = self.stored % capacity
        wraps = start + count > capacity
        rows = (
            np.empty((count, self.rows.shape[1]), np.float32) if wraps else self.rows[start : start + count]
        )
        for columns, values in zip(self._columns, transitions, strict=True):
            rows[:, columns] = values
        if wraps:
            self.rows[np.arange(start, start + count) % capacity] = rows
        self.stored += count

    def at(self, positions: np.ndarray) -> Transitions:
        rows = self.rows[positions]
        return Transitions(*(rows[:, columns] for columns in self._columns))
