"""The PyTorch learner's steps, written out and compiled: BLAS's matrix products, with loops between them.

A step on so small a network is mostly autograd's and the optimiser's bookkeeping, and even bare NumPy
calls add a quarter to it. The steps compile on first use. Numba keeps them until this file changes,
so all that they call stays in it.
"""

import numpy as np
from numba import njit
from numpy import float32

from fleetveil.tasks.routing.blas import sgemm, sgemv
from fleetveil.tasks.routing.learner import Learner
from fleetveil.tasks.routing.network import Network
from fleetveil.tasks.routing.replay import Replay
from fleetveil.tasks.routing.settings import RoutingSettings

# Sums may be reordered, but infinities and NaN must keep their meaning.
_compiled = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
_BATCHES_AT_ONCE = 6  # Their targets are computed together. More would not fit the processor's cache.
_BETA_1, _BETA_2 = 0.9, 0.999
_ADAM_EPSILON = 1e-8
_NEGLIGIBLE = float32(1e-30)  # A dead unit's moments would decay into denormal numbers, which are slow.

# The forms of a factor in a product. Numba would compile anew for each plain constant.
AS_IS, TRANSPOSED = np.int64(0), np.int64(1)
# BLAS takes even its constants by address.
_FORM_LETTERS = np.frombuffer(b"NT", dtype=np.uint8)
_ONE_AND_ZERO = np.array([1, 0], dtype=float32)


class FusedLearner(Learner):
    def __init__(
        self, settings: RoutingSettings, network: Network, initial_model: np.ndarray, vehicles: int
    ) -> None:
        super().__init__(settings, network, initial_model, vehicles)
        self._widths = np.array(network.widths)
        # All vehicles share these buffers, which therefore stay in the processor's cache.
        self._gradient = np.zeros_like(initial_model)
        self._goals = np.zeros(settings.replay, dtype=float32)  # By position in the replay.

    def learn(self, vehicle: int, replay: Replay, batches: np.ndarray) -> None:
        while len(batches):
            until_sync = self.settings.target_sync_steps - int(self.since_sync[vehicle])
            self._learn(vehicle, replay.rows, batches[:until_sync])
            self.since_sync[vehicle] += min(len(batches), until_sync)
            if len(batches) >= until_sync:
                self.adopt(vehicle, self.online[vehicle])
            batches = batches[until_sync:]

    def _learn(self, vehicle: int, rows: np.ndarray, batches: np.ndarray) -> None:
        """Take steps between which the target network stays fixed, so that it sees each transition once."""
        _set_goals(self.target[vehicle], self._widths, rows, batches, self._goals)
        _descend(
            self.online[vehicle],
            self._widths,
            rows,
            batches,
            self._goals,
            self._gradient,
            self.adam_mean[vehicle],
            self.adam_square[vehicle],
            int(self.adam_steps[vehicle]),
            self.settings.huber,
            self.settings.learning_rate,
        )
        self.adam_steps[vehicle] += len(batches)

    def q_values(self, model: np.ndarray, state: np.ndarray) -> np.ndarray:
        return np.asarray(_q_values(model, self._widths, state))


@_compiled
def _set_goals(
    target: np.ndarray, widths: np.ndarray, rows: np.ndarray, batches: np.ndarray, goals: np.ndarray
) -> None:
    """Compute the Bellman target (CPQ eq. 24) once for each position that the batches draw."""
    layers = _layers(target, widths)
    # A row of the replay holds the fields of `Transitions` in order.
    reward_column = widths[0] + 1
    discount_column = widths[0] + 2
    next_state_column = widths[0] + 3
    mask_column = next_state_column + widths[0]

    is_drawn = np.zeros(len(rows), dtype=np.bool_)
    for position in batches.flat:
        is_drawn[position] = True
    drawn = np.flatnonzero(is_drawn)

    at_once = _BATCHES_AT_ONCE * batches.shape[1]
    for start in range(0, len(drawn), at_once):
        positions = drawn[start : start + at_once]
        next_values = _forward(layers, rows, positions, next_state_column)[0]
        for at in range(len(positions)):
            row = rows[positions[at]]
            best = float32(-np.inf)
            for action in range(next_values.shape[1]):
                best = max(best, next_values[at, action] + row[mask_column + action])
            goals[positions[at]] = row[reward_column] + row[discount_column] * best


@_compiled
def _descend(
    model: np.ndarray,
    widths: np.ndarray,
    rows: np.ndarray,
    batches: np.ndarray,
    goals: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    steps_before: int,
    huber: float,
    rate: float,
) -> None:
    """Take a step of Adam on the Huber loss (CPQ eq. 25) for each batch."""
    layers = _layers(model, widths)
    gradients = _layers(gradient, widths)
    for step in range(len(batches)):
        predicted, inputs = _forward(layers, rows, batches[step], np.int64(0))
        errors = _huber_slopes(predicted, goals, rows, batches[step], widths[0], huber)
        for at in range(len(layers) - 1, -1, -1):
            multiply(inputs[at], TRANSPOSED, errors, AS_IS, gradients[at])
            if at > 0:
                errors = _product(errors, layers[at][:-1], TRANSPOSED)
                _through_relu(errors, inputs[at])
        _adam(model, gradient, mean, square, steps_before + step + 1, rate)


@_compiled
def _layers(model: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """Return each layer's matrix, as `Network.layers` does."""
    layers = []
    start = 0
    for at in range(len(widths) - 1):
        end = start + (widths[at] + 1) * widths[at + 1]
        layers.append(model[start:end].reshape((widths[at] + 1, widths[at + 1])))
        start = end
    return layers


@_compiled
def _forward(
    layers: list[np.ndarray], rows: np.ndarray, batch: np.ndarray, column: np.int64
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the Q-values of the states that begin at `column` of the rows, and each layer's inputs.

    A last column of ones meets the row of biases, so that a layer is a single product.
    """
    states = np.empty((len(batch), len(layers[0])), dtype=float32)
    for row in range(len(batch)):
        source = rows[batch[row], column:]
        for at in range(states.shape[1] - 1):
            states[row, at] = source[at]
        states[row, -1] = 1
    inputs = [states]
    for at in range(len(layers) - 1):
        inputs.append(_relu(_product(inputs[at], layers[at], AS_IS)))
    return _product(inputs[-1], layers[-1], AS_IS), inputs


@_compiled
def multiply(a: np.ndarray, form_a: np.int64, b: np.ndarray, form_b: np.int64, out: np.ndarray) -> None:
    """Set `out` to `a @ b`, with each factor in its form. All three must be contiguous float32."""
    rows, inner = a.shape[form_a], a.shape[1 - form_a]
    columns = b.shape[1 - form_b]
    assert b.shape[form_b] == inner and out.shape == (rows, columns)
    assert a.flags.c_contiguous and b.flags.c_contiguous and out.flags.c_contiguous
    # Fortran's order swaps the factors. A BLAS with 32-bit sizes reads the low half of each.
    sizes = np.array([columns, rows, inner, a.shape[1], b.shape[1], b.shape[0]], dtype=np.int64)
    m = sizes.ctypes
    n = sizes[1:].ctypes
    k = sizes[2:].ctypes
    a_width = sizes[3:].ctypes
    b_width = sizes[4:].ctypes
    b_height = sizes[5:].ctypes
    a_form, b_form = _FORM_LETTERS[form_a:].ctypes, _FORM_LETTERS[form_b:].ctypes
    one, zero = _ONE_AND_ZERO.ctypes, _ONE_AND_ZERO[1:].ctypes
    if rows == 1:  # NumPy makes the same choice, and the two routines round differently.
        sgemv(b_form, b_width, b_height, one, b.ctypes, b_width, a.ctypes, n, zero, out.ctypes, n)
    else:
        sgemm(b_form, a_form, m, n, k, one, b.ctypes, b_width, a.ctypes, a_width, zero, out.ctypes, m)


@_compiled
def _product(a: np.ndarray, b: np.ndarray, form_b: np.int64) -> np.ndarray:
    out = np.empty((len(a), b.shape[1 - form_b]), dtype=float32)
    multiply(a, AS_IS, b, form_b, out)
    return out


@_compiled
def _relu(values: np.ndarray) -> np.ndarray:
    """Return the next layer's inputs: the positive parts, and a last column of ones."""
    inputs = np.empty((values.shape[0], values.shape[1] + 1), dtype=float32)
    for row in range(values.shape[0]):
        for at in range(values.shape[1]):
            inputs[row, at] = np.maximum(values[row, at], float32(0))
        inputs[row, -1] = 1
    return inputs


@_compiled
def _through_relu(errors: np.ndarray, values: np.ndarray) -> None:
    """Multiply the errors by ReLU's slope, 0 or 1, so that a NaN stays one and the loop has no branch."""
    for row in range(errors.shape[0]):
        for at in range(errors.shape[1]):
            errors[row, at] *= float32(values[row, at] > 0)


@_compiled
def _huber_slopes(
    predicted: np.ndarray,
    goals: np.ndarray,
    rows: np.ndarray,
    batch: np.ndarray,
    action_column: int,
    threshold: float,
) -> np.ndarray:
    """Return the mean loss's derivative by each Q-value: the clamped error at the action that was taken."""
    slopes = np.zeros(predicted.shape, dtype=float32)
    for at in range(len(batch)):
        taken = int(rows[batch[at], action_column])
        error = predicted[at, taken] - goals[batch[at]]
        slopes[at, taken] = min(max(error, -threshold), threshold) / len(batch)
    return slopes


@_compiled
def _adam(
    model: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, step: int, rate: float
) -> None:
    step_size = float32(rate / (1 - _BETA_1**step))
    root_correction = float32(1 / np.sqrt(1 - _BETA_2**step))
    for at in range(len(model)):
        first = float32(_BETA_1) * mean[at] + float32(1 - _BETA_1) * gradient[at]
        second = float32(_BETA_2) * square[at] + float32(1 - _BETA_2) * gradient[at] * gradient[at]
        mean[at] = float32(0) if abs(first) < _NEGLIGIBLE else first
        square[at] = float32(0) if second < _NEGLIGIBLE else second
        model[at] -= step_size * first / (np.sqrt(second) * root_correction + float32(_ADAM_EPSILON))


@_compiled
def _q_values(model: np.ndarray, widths: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Return the Q-values of one state."""
    values = state
    start = 0
    for layer in range(len(widths) - 1):
        end = start + (widths[layer] + 1) * widths[layer + 1]
        weights = model[start:end].reshape((widths[layer] + 1, widths[layer + 1]))
        outputs = weights[-1].copy()
        for unit in range(len(values)):
            if layer == 0 or values[unit] > 0:  # ReLU, which also spares reading half of the weights.
                for at in range(len(outputs)):
                    outputs[at] += values[unit] * weights[unit, at]
        values = outputs
        start = end
    return values
