"""Features from the RSU's log. Nothing here sees a label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fleetveil.attacks.view import View
from fleetveil.tasks.routing import Routing
from fleetveil.tasks.routing.network import Network, q_values
from fleetveil.tasks.routing.observation import Observer

_COMPONENTS, _MOST_UPLOADS_FOR_PCA = 50, 1000


@dataclass(frozen=True)
class Evidence:
    """A row for each observation of a vehicle."""

    rounds: np.ndarray
    vehicles: np.ndarray
    features: np.ndarray

    def where(self, keep: np.ndarray) -> "Evidence":
        return Evidence(self.rounds[keep], self.vehicles[keep], self.features[keep])

    def until(self, round_: int) -> "Evidence":
        return self.where(self.rounds <= round_)

    def averaged(self) -> "Evidence":
        """A row for each vehicle that was observed."""
        vehicles = np.unique(self.vehicles)
        return Evidence(np.zeros_like(vehicles), vehicles, _means(self.features, self.vehicles))

    def centred(self) -> "Evidence":
        """Less what all uploads of a round share, and at unit length: what is a vehicle's own."""
        own = self.features - _means(self.features, self.rounds)[_ranks(self.rounds)]
        return replace(self, features=own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-12))

    def scatter_within_vehicles(self) -> np.ndarray:
        """How one vehicle's rows vary. That is noise to an attack on a fixed origin, and needs no label."""
        return np.asarray(self.features - _means(self.features, self.vehicles)[_ranks(self.vehicles)])


def _ranks(groups: np.ndarray) -> np.ndarray:
    return np.asarray(np.unique(groups, return_inverse=True)[1])


def _means(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    rows = [features[groups == group].mean(axis=0) for group in np.unique(groups)]
    return np.array(rows).reshape(len(rows), features.shape[1])


def _uploads(view: View) -> Iterator[tuple[int, np.ndarray, tuple[int, ...], np.ndarray]]:
    for logged in view.log:
        if estimate := logged.decode(view.mechanism, view.rounds):
            yield logged.round, logged.model, estimate.senders, estimate.updates


def _of_uploads(view: View, width: int, features: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Evidence:
    rounds: list[int] = []
    vehicles: list[int] = []
    tables = [np.empty((0, width))]
    for round_, model, senders, updates in _uploads(view):
        rounds += [round_] * len(senders)
        vehicles += senders
        tables.append(features(model, updates).reshape(len(senders), width))
    table = np.nan_to_num(np.concatenate(tables), posinf=0, neginf=0)  # A run may have diverged.
    return Evidence(np.array(rounds, dtype=int), np.array(vehicles, dtype=int), table)


def _routing(view: View) -> tuple[Observer, Network]:
    assert isinstance(view.task, Routing) and view.roads and view.destination is not None
    return view.task.observer(view.roads, view.destination), view.task.network(view.roads)


def probes(view: View) -> Evidence:
    """How each upload changes the Q-values at fixed probe states (CPQ eq. L.1)."""
    observer, network = _routing(view)
    states = observer.probes()

    def change(model: np.ndarray, updates: np.ndarray) -> np.ndarray:
        after = np.array([q_values(network.layers(model + update), states) for update in updates])
        return np.asarray(after - q_values(network.layers(model), states))

    return _of_uploads(view, len(states) * network.widths[-1], change)


def first_layer(view: View) -> Evidence:
    """The change of the first layer's weights on the vehicle's position, the only input that is its own."""
    observer, network = _routing(view)
    position = list(range(network.widths[0])[observer.own_inputs])
    return _of_uploads(
        view,
        len(position) * network.widths[1],
        lambda _, updates: np.array([network.layers(u)[0][position] for u in updates]),
    )


def principal_axes(views: Sequence[View]) -> np.ndarray:
    """Of whole updates, from an even sample of them, since all would not fit in memory."""
    from sklearn.utils.extmath import randomized_svd

    stride = 1 + sum(view.clients * view.rounds for view in views) // _MOST_UPLOADS_FOR_PCA
    sample = [updates[at % stride :: stride].copy() for view in views for at, _, _, updates in _uploads(view)]
    # The row of zeros keeps an empty log from being an error.
    rows = np.nan_to_num(
        np.concatenate([*sample, np.zeros((1, _routing(views[0])[1].parameters), np.float32)])
    )
    rows -= rows.mean(axis=0)
    return np.asarray(randomized_svd(rows, min(_COMPONENTS, *rows.shape), random_state=0)[2])


def components(view: View, axes: np.ndarray) -> Evidence:
    return _of_uploads(view, len(axes), lambda _, updates: updates @ axes.T)


def contacts(view: View) -> Evidence:
    """Whether, when, where and how well each vehicle was reached in each round. It reads no payload."""
    rounds, vehicles, rows = [], [], []
    for logged in view.log:
        for vehicle in logged.members:
            own = logged.attempts[logged.attempts["vehicle"] == vehicle]
            rounds.append(logged.round)
            vehicles.append(vehicle)
            rows.append([x for up in (False, True) for x in _contact(own[own["uplink"] == up], view.rsus)])
    width = 2 * (4 + view.rsus)
    table = np.nan_to_num(
        np.array(rows, dtype=float).reshape(len(rows), width)
    )  # The ideal link has no times.
    return Evidence(np.array(rounds, dtype=int), np.array(vehicles, dtype=int), table)


def _contact(attempts: np.ndarray, rsus: int) -> list[float]:
    if not len(attempts):
        return [0.0] * (4 + rsus)
    first_took_s = attempts["end_s"][0] - attempts["start_s"][0]
    return [
        1,
        float(attempts["delivered"].any()),
        len(attempts),
        np.log1p(attempts["start_s"][0]),
        np.log(first_took_s),
        *(float(attempts["rsu"][0] == site) for site in range(1, rsus)),
    ]
