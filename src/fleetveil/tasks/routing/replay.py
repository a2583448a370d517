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

    def __init__(self, capacity: int, inputs: int, actions: int) -> None:
        masks_start = 2 * inputs + 3
        # The columns of each field of `Transitions`. The fused learner counts on this layout.
        self._columns: tuple[slice | int, ...] = (
            slice(inputs),
            inputs,
            inputs + 1,
            inputs + 2,
            slice(inputs + 3, masks_start),
            slice(masks_start, None),
        )
        # The system gives these zeros memory only as they are overwritten.
        self.rows = np.zeros((capacity, masks_start + actions), dtype=np.float32)
        self.stored = 0  # The number ever added, overwritten ones included.

    def __len__(self) -> int:
        return min(self.stored, len(self.rows))

    def add(self, transitions: Transitions) -> None:
        count = len(transitions.actions)
        capacity = len(self.rows)
        start = self.stored % capacity
        if start + count <= capacity:
            self._write(transitions, self.rows[start : start + count])
        else:
            rows = np.empty((count, self.rows.shape[1]), np.float32)
            self._write(transitions, rows)
            self.rows[np.arange(start, start + count) % capacity] = rows
        self.stored += count

    def at(self, positions: np.ndarray) -> Transitions:
        rows = self.rows[positions]
        return Transitions(*(rows[:, columns] for columns in self._columns))

    def _write(self, transitions: Transitions, rows: np.ndarray) -> None:
        for columns, values in zip(self._columns, transitions, strict=True):
            rows[:, columns] = values
