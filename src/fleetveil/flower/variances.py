"""Keeps a model's running variances positive, since noise can make them negative and every output NaN.

This reads only the aggregate and the server's last model, so it costs no privacy.
"""

import logging
from collections.abc import Sequence

import numpy as np
from flwr.app import Array, ArrayRecord

from fleetveil.flower.model import Layers, matches

USUAL_VARIANCES = ("*running_var", "*moving_variance")  # As PyTorch and Keras name them.
_MAY_BE_NEGATIVE = ("*weight", "*bias", "*gamma", "*scale")
_log = logging.getLogger("flwr")


class Variances:
    """The arrays that must stay positive. Each array is warned of once."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = patterns
        self._warned_of: set[str] = set()

    def kept_positive(self, aggregate: ArrayRecord, before: Layers) -> ArrayRecord:
        """Return the aggregate, with its value from before the round wherever a variance is not positive."""
        mended = dict(aggregate)
        for name in aggregate.keys() & before.keys():
            if matches(name, self._patterns):
                mended[name] = Array(self._positive(name, aggregate[name].numpy(), before[name]))
            elif not matches(name, _MAY_BE_NEGATIVE):
                self._check_sign(name, aggregate[name].numpy(), before[name])
        return ArrayRecord(mended)

    def _positive(self, name: str, variance: np.ndarray, before: np.ndarray) -> np.ndarray:
        if (variance < 0).any():
            self._warn(name, "Noise made variances in %s negative. Those keep their last value.")
        return np.where(variance > 0, variance, before)

    def _check_sign(self, name: str, layer: np.ndarray, before: np.ndarray) -> None:
        """Warn of an array that may be a variance under another name."""
        if (before > 0).all() and (layer < 0).any():
            self._warn(
                name,
                "The array %s was positive, and is negative in places. If it holds variances, name it in "
                "PrivacyStrategy's variances.",
            )

    def _warn(self, name: str, message: str) -> None:
        if name not in self._warned_of:
            self._warned_of.add(name)
            _log.warning(message, name)
