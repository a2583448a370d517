"""Mechanisms that clip each parameter to ±r and spend a budget on it, and calibration to larger units."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.errors import InputError, RunError
from fleetveil.privacy import accounting, rdp
from fleetveil.privacy.protocol import LocalMechanism, Public

LARGEST_EPSILON = 100  # Per parameter. Far sooner than this, a bit is no longer flipped at all.
_SMALLEST_STRENGTH = 1e-7


class Budgeted(LocalMechanism):
    epsilon: float = Field(default=1.0, gt=0)
    """The budget, for one `unit`."""
    unit: Literal["parameter", "upload", "run"] = "parameter"
    """`parameter`, `upload` or `run`. For the last two, the noise is calibrated against the RSU at (ε, δ)."""
    clip: float = Field(default=0.02, gt=0)
    """Radius r: each parameter is clipped to within r of the global model's."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """δ per upload and per run, and for `gaussian` per parameter too."""

    @model_validator(mode="after")
    def _budget_is_usable(self) -> Self:
        if self.unit == "parameter" and (self.epsilon or 0) > LARGEST_EPSILON:
            raise ValueError(f"epsilon per parameter must be at most {LARGEST_EPSILON}; check mechanism.unit")
        return self

    @property
    def parameter_epsilon(self) -> float:
        """ε_p. Encoders and claims read it here, so that an uncalibrated mechanism cannot run."""
        if self.needs_calibration:
            raise RunError(f"mechanism={self.name} has a budget per {self.unit}, and was not calibrated.")
        return self.epsilon

    @property
    def sensitivity(self) -> float:
        """Of one parameter under replacement: the width of the interval that `bound` clips to."""
        return float(np.ptp(self.bound(np.array([-np.inf, np.inf]))))

    def bound(self, update: np.ndarray) -> np.ndarray:
        clipped = np.clip(update.astype(np.float64), -self.clip, self.clip)
        clipped[np.isnan(clipped)] = 0
        return clipped

    def worst_inputs(self) -> tuple[float, float]:
        return -10 * self.clip, 10 * self.clip  # Beyond the ends, so that the clipping is audited too.

    def key(self) -> dict[str, Any]:
        # Unless the noise depends on δ, only the accountant reads it, and changing it trains nothing again.
        return {name: value for name, value in super().key().items() if name != "delta" or self.spends_delta}

    @property
    def needs_calibration(self) -> bool:
        return self.unit != "parameter"

    @property
    def spends_delta(self) -> bool:
        return self.needs_calibration

    def at_strength(self, strength: float) -> dict[str, Any]:
        """The fields of this mechanism at a signal-to-noise ratio that grows with `strength`."""
        return {"unit": "parameter", "epsilon": strength}

    def calibration(self, public: Public) -> dict[str, Any]:
        """A run is calibrated for a client who uploads in every round."""
        if not self.needs_calibration:
            return {}
        return self.at_strength(self.strongest(public, tight=True))

    def strongest(self, public: Public, tight: bool) -> float:
        """The most strength whose ε is within the budget, by RDP alone or by every accountant, or 0."""
        if self._overspend(public, False, _SMALLEST_STRENGTH) > 0:
            return 0.0
        strength = _largest(partial(self._overspend, public, False), _SMALLEST_STRENGTH, LARGEST_EPSILON)
        if not tight:
            return strength
        return _largest(partial(self._overspend, public, True), strength, min(2 * strength, LARGEST_EPSILON))

    def _overspend(self, public: Public, tight: bool, strength: float) -> float:
        """ln(proven ε / budget), which is nearly linear in ln(strength), so that few steps find its root."""
        claim = self.with_fields(self.at_strength(strength)).claim(public)
        uploads = 1 if self.unit == "upload" else public.rounds
        if claim.upload is None:
            return math.inf
        spent = (
            accounting.composed(claim, uploads)[0]
            if tight
            else rdp.epsilon(claim.upload, uploads, self.delta)
        )
        return math.log(max(accounting.round_up(spent), 1e-300) / self.epsilon)

    def check(self, public: Public) -> None:
        if self.needs_calibration and self._overspend(public, False, _SMALLEST_STRENGTH) > 0:
            raise InputError(
                f"mechanism={self.name} has no proven bound as low as ε = {self.epsilon:g} per {self.unit}, "
                "at any noise. Raise mechanism.epsilon, lower mechanism.mixing (plain cpq has λ = 1, and no "
                "bound at all), or set mechanism.unit=parameter."
            )


def _largest(excess: Callable[[float], float], low: float, high: float) -> float:
    """A point near the root at which the excess was seen not to be positive, given that at `low`."""
    from scipy.optimize import brentq

    within = [low]

    def checked(log_strength: float) -> float:
        strength = min(math.exp(log_strength), high)
        if (found := excess(strength)) <= 0:
            within.append(strength)
        return found

    with contextlib.suppress(ValueError):  # No change of sign: the budget holds at both ends.
        brentq(checked, math.log(low), math.log(high), xtol=1e-5)
    return max(within)
