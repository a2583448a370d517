"""A data set as the data stage stores it, and the split that keeps neighbouring rows apart."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fleetveil.files import write_json
from fleetveil.streams import stream

TRAIN, VALIDATION, TEST, UNUSED = range(4)


@dataclass(frozen=True)
class Samples:
    """Arrays with a row for each sample."""

    features: np.ndarray
    labels: np.ndarray  # From 0.
    owners: np.ndarray  # The subject or client that recorded it, from 0.
    parts: np.ndarray  # TRAIN, VALIDATION, TEST or UNUSED.

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def part(self, which: int) -> "Samples":
        return Samples(*(array[self.parts == which] for array in vars(self).values()))

    def standardised(self) -> "Samples":
        """By the training rows alone. An empty cell takes their mean."""
        known = np.ma.masked_invalid(self.features[self.parts == TRAIN])
        mean, spread = known.mean(axis=0, dtype=float).filled(0), known.std(axis=0, dtype=float).filled(0)
        scaled = (self.features - mean) / np.where(spread > 0, spread, 1)
        return replace(self, features=np.nan_to_num(scaled).astype(np.float32))

    def save(self, folder: Path, **description: object) -> None:
        np.savez(folder / "samples.npz", allow_pickle=False, **vars(self))
        counts = np.bincount(self.parts, minlength=4).tolist()
        rows = dict(zip(("train", "validation", "test", "unused"), counts, strict=True))
        write_json(folder / "samples.json", {"rows": rows, **description})

    @classmethod
    def load(cls, folder: Path) -> "Samples":
        with np.load(folder / "samples.npz") as stored:
            return cls(**stored)


def narrowest_gap(owners: np.ndarray, parts: np.ndarray) -> float:
    """The fewest rows that lie between two parts of one owner's."""
    used = np.flatnonzero(parts != UNUSED)
    meet = (np.diff(parts[used]) != 0) & (np.diff(owners[used]) == 0)
    return float(np.diff(used)[meet].min() - 1) if meet.any() else np.inf


def split_by_block(owners: np.ndarray, validation: float, test: float, block: int, gap: int) -> np.ndarray:
    """Deals each owner's rows out in runs of up to `block`, in ten runs at least.

    Held-out rows within `gap` of a row of another part are left unused, since neighbours in time are
    nearly copies. A short run gives up a third at each end at most. The split depends on no cell's seed.
    """
    parts = np.full(len(owners), TRAIN)
    for owner in np.unique(owners).tolist():
        rows = np.flatnonzero(owners == owner)
        runs = np.array_split(rows, min(max(-(-len(rows) // block), 10), len(rows)))
        tested, validated = round(test * len(runs)), round(validation * len(runs))
        tested, validated = (
            max(n, share > 0 and len(runs) > 2) for n, share in [(tested, test), (validated, validation)]
        )
        kinds = np.full(len(runs), TRAIN)
        kinds[1:][: tested + validated] = ([TEST] * tested + [VALIDATION] * validated)[: len(runs) - 1]
        kinds = stream(0, "split", owner).permutation(kinds)
        for at in np.flatnonzero(kinds != TRAIN):
            run, cut = runs[at], min(gap, len(runs[at]) // 3)
            start = cut * bool(at > 0 and kinds[at - 1] != kinds[at])
            end = len(run) - cut * bool(at + 1 < len(runs) and kinds[at + 1] != kinds[at])
            parts[run] = UNUSED
            parts[run[start:end]] = kinds[at]
    return parts
