"""Clip, then add noise: the defence of the identity paper (its eq. 3 and 4), on the transmitted update."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.privacy.clipping import clip_norm
from fleetveil.privacy.events import Claim, GaussianNoise, Variant
from fleetveil.privacy.mechanisms.none import FullPrecision
from fleetveil.privacy.protocol import MECHANISMS, Party, Public

_ZERO_OUT = "one client's update replaced by zero, which is the identity paper's convention"


@MECHANISMS.register
class ClipNoise(FullPrecision):
    """The whole update clipped to a norm of C, with Gaussian noise of σC on each parameter."""

    name = "clip_noise"
    revision = 1
    coordinatewise = False

    clip: float | None = Field(default=1.0, gt=0)
    """Radius C of the ball. `null` leaves the update unclipped, and the noise is then σ itself."""
    sigma: float | None = Field(default=0.1, ge=0)
    """σ; 0 adds no noise. With `epsilon`, calibration chooses it."""
    epsilon: float | None = Field(default=None, gt=0)
    """The budget for one `unit`, to calibrate σ to."""
    unit: Literal["upload", "run"] = "run"
    """`upload` or `run`."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """δ of every bound."""

    @model_validator(mode="before")
    @classmethod
    def _one_way_to_set_the_noise(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("epsilon") is not None and "sigma" not in values:
            return values | {"sigma": None}
        return values if values.get("sigma", 0) is None else values | {"epsilon": None, "unit": "run"}

    @model_validator(mode="after")
    def _a_budget_needs_clipping(self) -> Self:
        if self.needs_calibration and self.clip is None:
            raise ValueError("noise without clipping has no bound, so epsilon needs mechanism.clip")
        return self

    @property
    def needs_calibration(self) -> bool:
        return self.epsilon is not None

    def key(self) -> dict[str, Any]:
        return {k: value for k, value in super().key().items() if k != "delta" or self.needs_calibration}

    def calibration(self, public: Public) -> dict[str, Any]:
        """T uploads compose to one Gaussian mechanism of sensitivity 2C√T."""
        if self.epsilon is None:
            return {}
        from dp_accounting import get_sigma_gaussian

        uploads = public.rounds if self.unit == "run" else 1
        # A little more noise than the exact figure, since the accountant's grid errs upwards.
        return {"sigma": float(2 * uploads**0.5 * get_sigma_gaussian(self.epsilon, self.delta) * 1.0001)}

    def bound(self, update: np.ndarray) -> np.ndarray:
        return update if self.clip is None else clip_norm(update, self.clip)

    def encode(self, client: Party, update: np.ndarray) -> bytes:
        assert not self.needs_calibration, "calibration chooses σ"
        sent = self.bound(update)
        if self.sigma:
            sent = sent + client.rng.normal(scale=self.sigma * (self.clip or 1), size=len(update))
        return super().encode(client, sent)

    def worst_inputs(self) -> tuple[float, float]:
        return -10 * (self.clip or 1), 10 * (self.clip or 1)

    def claim(self, public: Public) -> Claim:
        """Two clipped updates lie at most 2C apart, and one lies at most C from zero."""
        if self.clip is None:
            return Claim(note="Without clipping one update can outweigh any noise, so there is no bound.")
        if not self.sigma:
            return Claim(note="Clipping alone bounds nothing: an update keeps its direction.")
        from dp_accounting import get_epsilon_gaussian

        replaced = GaussianNoise(self.sigma / 2, count=1)
        # One parameter may carry the whole norm, so it is no better hidden than the upload.
        epsilon = float(get_epsilon_gaussian(replaced.multiplier, self.delta)) + 1e-11
        return replace(
            Claim.independent(replaced, self.delta, epsilon, self.delta),
            variants={"zero_out": Variant(GaussianNoise(self.sigma, count=1), "the RSU", _ZERO_OUT)},
            note="Hiding who sent an update takes replacement, with sensitivity 2C. eps_run_zero_out uses C.",
        )
