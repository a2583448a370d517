"""Ways to share the training rows among clients (the identity paper's section III-A)."""

import numpy as np

from fleetveil.errors import InputError

Shares = list[np.ndarray]  # Each client's rows.


def iid(rows: int, clients: int, rng: np.random.Generator) -> Shares:
    return np.array_split(rng.permutation(rows), clients)


def quantity_skew(rows: int, clients: int, alpha: float, rng: np.random.Generator) -> Shares:
    return _in_proportion(rng.permutation(rows), rng.dirichlet(np.full(clients, alpha)))


def label_skew(labels: np.ndarray, clients: int, alpha: float, rng: np.random.Generator) -> Shares:
    """Each class is shared out in proportions drawn from Dirichlet(α)."""
    return _by_class(labels, rng.dirichlet(np.full(clients, alpha), labels.max() + 1), rng)


def pathological(labels: np.ndarray, clients: int, each: int, rng: np.random.Generator) -> Shares:
    """Every client holds `each` classes, and the classes have about equally many holders."""
    present, holds = np.unique(labels), np.zeros((labels.max() + 1, clients))
    for client in range(clients):
        rarest = np.argsort(holds[present].sum(axis=1) + rng.random(len(present)))
        holds[present[rarest[:each]], client] = 1
    return _by_class(labels, holds, rng)


def by_owner(owners: np.ndarray, clients: int) -> Shares:
    """With fewer clients than owners, each client takes several."""
    ranks = np.unique(owners, return_inverse=True)[1]
    return [np.flatnonzero(ranks % clients == client) for client in range(clients)]


def none_empty(shares: Shares) -> Shares:
    """A client that drew no row takes one from the largest."""
    if sum(map(len, shares)) < len(shares):
        raise InputError(
            f"There are fewer training rows than the {len(shares)} federation.clients. Lower that."
        )
    for client in [at for at, rows in enumerate(shares) if not len(rows)]:
        largest = int(np.argmax([len(rows) for rows in shares]))
        shares[client], shares[largest] = shares[largest][:1], shares[largest][1:]
    return shares


def _by_class(labels: np.ndarray, proportions: np.ndarray, rng: np.random.Generator) -> Shares:
    classes = [
        _in_proportion(rng.permutation(np.flatnonzero(labels == label)), own)
        for label, own in enumerate(proportions)
        if own.any()
    ]
    return [np.concatenate(parts) for parts in zip(*classes, strict=True)]


def _in_proportion(rows: np.ndarray, proportions: np.ndarray) -> Shares:
    return np.split(rows, np.rint(np.cumsum(proportions)[:-1] / proportions.sum() * len(rows)).astype(int))
