"""Seeded randomness: one stream per purpose, client and round, so no draw shifts another."""

import numpy as np


def stream(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    label = purpose.encode()
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(len(label), *label, *indices)))


def simulator_seed(rng: np.random.Generator) -> int:
    """A seed that both SUMO and ns-3 accept."""
    return int(rng.integers(1, 2**31 - 1))
