"""The PyTorch learner's steps, written out: NumPy's matrix products, with compiled loops between them.

A step on so small a network is mostly autograd's and the optimiser's bookkeeping, and even bare torch
calls cost half as much again as its arithmetic. The loops compile on first use, and Numba keeps them.
"""

import numpy as np
from numba import njit

from fleetveil.tasks.routing.learner import Learner
from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.replay import Replay
from fleetveil.tasks.routing.settings import Routing

# Sums may be reordered, but infinities and NaN must keep their meaning.
_compiled = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
_F = np.float32
_SPAN = 6  # Batches of targets that are computed at once. More would not fit the cache.
_BETA_1, _BETA_2, _ADAM_EPSILON = 0.9, 0.999, 1e-8
_NEGLIGIBLE = _F(1e-30)  # A dead unit's moments would decay into denormal numbers, which are slow.


class FusedLearner(Learner):
    def __init__(self, task: Routing, network: Network, initial_model: np.ndarray, vehicles: int) -> None:
        super().__init__(task, network, initial_model, vehicles)
        self._widths = np.array(network.widths)
        self._layers = [network.layers(model) for model in self.online]
        self._target_layers = [network.layers(model) for model in self.target]
        # All vehicles share these buffers, which therefore stay in the processor's cache.
        self._gradient = np.zeros_like(initial_model)
        self._gradients = network.layers(self._gradient)
        # A last column of ones meets the row of biases, so that a layer is a single product.
        self._most_inputs = [
            np.ones((_SPAN * task.batch, width + 1), dtype=_F) for width in network.widths[:-1]
        ]
        self._inputs = [inputs[: task.batch] for inputs in self._most_inputs]
        self._goals = np.zeros(task.replay, dtype=_F)  # By position in the replay.
        self._errors = [np.zeros((task.batch, width), dtype=_F) for width in network.widths[1:]]

    def learn(self, vehicle: int, replay: Replay, batches: np.ndarray) -> None:
        while len(batches):
            until_sync = self.task.target_sync_steps - int(self.since_sync[vehicle])
            self._learn(vehicle, replay.rows, batches[:until_sync])
            self.since_sync[vehicle] += min(len(batches), until_sync)
            if len(batches) >= until_sync:
                self.adopt(vehicle, self.online[vehicle])
            batches = batches[until_sync:]

    def _learn(self, vehicle: int, rows: np.ndarray, batches: np.ndarray) -> None:
        """Steps between which the target network does not change, so that it sees each transition once."""
        task, model, layers = self.task, self.online[vehicle], self._layers[vehicle]
        moments, inputs, errors = (
            (self.adam_mean[vehicle], self.adam_square[vehicle]),
            self._inputs,
            self._errors,
        )
        width, steps = self.network.widths[0], int(self.adam_steps[vehicle])
        drawn, most = _distinct(batches, len(rows)), len(self._most_inputs[0])
        for some in (drawn[at : at + most] for at in range(0, len(drawn), most)):
            some_inputs = [buffer[: len(some)] for buffer in self._most_inputs]
            following = _forward(self._target_layers[vehicle], some_inputs, rows, some, width + 3)
            _bellman(following, rows, some, width, self._goals)
        for batch in batches:
            predicted = _forward(layers, inputs, rows, batch, 0)
            _huber_slopes(predicted, self._goals, rows, batch, width, task.huber, errors[-1])
            for at in range(len(layers) - 1, 0, -1):
                np.matmul(inputs[at].T, errors[at], self._gradients[at])
                _through_relu(np.matmul(errors[at], layers[at][:-1].T, errors[at - 1]), inputs[at])
            np.matmul(inputs[0].T, errors[0], self._gradients[0])
            _adam(model, self._gradient, *moments, steps := steps + 1, task.learning_rate)
        self.adam_steps[vehicle] = steps

    def q_values(self, model: np.ndarray, state: np.ndarray) -> np.ndarray:
        return np.asarray(_decide(model, self._widths, state))


def _forward(
    layers: list[np.ndarray], inputs: list[np.ndarray], rows: np.ndarray, batch: np.ndarray, column: int
) -> np.ndarray:
    """The Q-values of the states that begin at `column` of the replay's rows. Fills each layer's inputs."""
    _gather(rows, batch, column, inputs[0])
    for at in range(len(layers) - 1):
        np.matmul(inputs[at], layers[at], inputs[at + 1][:, :-1])
        _relu(inputs[at + 1])
    return np.asarray(np.dot(inputs[-1], layers[-1]))


@_compiled
def _gather(rows: np.ndarray, batch: np.ndarray, column: int, inputs: np.ndarray) -> None:
    for row in range(len(batch)):
        source = rows[batch[row], column:]
        for at in range(inputs.shape[1] - 1):
            inputs[row, at] = source[at]


@_compiled
def _relu(values: np.ndarray) -> None:
    flat = values.reshape(values.size)
    for at in range(len(flat)):
        flat[at] = np.maximum(flat[at], _F(0))


@_compiled
def _through_relu(errors: np.ndarray, values: np.ndarray) -> None:
    for row in range(errors.shape[0]):
        for at in range(errors.shape[1]):
            errors[row, at] *= _F(values[row, at] > 0)


@_compiled
def _distinct(batches: np.ndarray, capacity: int) -> np.ndarray:
    drawn = np.zeros(capacity, dtype=np.bool_)
    for position in batches.flat:
        drawn[position] = True
    return np.flatnonzero(drawn)


@_compiled
def _bellman(
    following: np.ndarray, rows: np.ndarray, positions: np.ndarray, width: int, goals: np.ndarray
) -> None:
    """A row holds the fields of `Transitions` in order."""
    for at in range(len(positions)):
        row, best = rows[positions[at]], _F(-np.inf)
        for action in range(following.shape[1]):
            best = max(best, following[at, action] + row[2 * width + 3 + action])
        goals[positions[at]] = row[width + 1] + row[width + 2] * best


@_compiled
def _huber_slopes(
    predicted: np.ndarray,
    goals: np.ndarray,
    rows: np.ndarray,
    batch: np.ndarray,
    width: int,
    threshold: float,
    slopes: np.ndarray,
) -> None:
    """The mean loss's derivative is the clamped error."""
    slopes.fill(0)
    for at in range(len(batch)):
        taken = int(rows[batch[at], width])
        slopes[at, taken] = min(max(predicted[at, taken] - goals[batch[at]], -threshold), threshold) / len(
            batch
        )


@_compiled
def _adam(
    model: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, step: int, rate: float
) -> None:
    size, scale = _F(rate / (1 - _BETA_1**step)), _F(1 / np.sqrt(1 - _BETA_2**step))
    for at in range(len(model)):
        first = _F(_BETA_1) * mean[at] + _F(1 - _BETA_1) * gradient[at]
        second = _F(_BETA_2) * square[at] + _F(1 - _BETA_2) * gradient[at] * gradient[at]
        mean[at] = _F(0) if abs(first) < _NEGLIGIBLE else first
        square[at] = _F(0) if second < _NEGLIGIBLE else second
        model[at] -= size * first / (np.sqrt(second) * scale + _F(_ADAM_EPSILON))


@_compiled
def _decide(model: np.ndarray, widths: np.ndarray, state: np.ndarray) -> np.ndarray:
    values, start = state, 0
    for layer in range(len(widths) - 1):
        end = start + (widths[layer] + 1) * widths[layer + 1]
        weights = model[start:end].reshape((widths[layer] + 1, widths[layer + 1]))
        outputs = weights[-1].copy()
        for unit in range(len(values)):
            if layer == 0 or values[unit] > 0:  # ReLU, which also spares reading half of the weights.
                for at in range(len(outputs)):
                    outputs[at] += values[unit] * weights[unit, at]
        values, start = outputs, end
    return values
