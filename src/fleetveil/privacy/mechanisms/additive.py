"""Noise added to each clipped parameter, sent in full precision (CPQ section 3.2)."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from pydantic import Field, model_validator

from fleetveil.privacy.budget import Budgeted
from fleetveil.privacy.events import Claim, GaussianNoise, LaplaceNoise
from fleetveil.privacy.mechanisms.none import FullPrecision
from fleetveil.privacy.protocol import MECHANISMS, FieldValues, Party, Public


class Additive(FullPrecision, Budgeted):
    """A mechanism that adds independent noise to each clipped parameter."""

    @abstractmethod
    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return the noise for so many parameters."""

    def encode(self, client: Party, update: np.ndarray) -> bytes:
        return super().encode(client, self.bound(update) + self.noise(client.rng, len(update)))


@MECHANISMS.register
class Laplace(Additive):
    """Each vehicle adds Laplace noise of scale 2r/ε_p to each clipped parameter, and sends float32."""

    name = "laplace"
    display_name = "Laplace"
    revision = 1

    @property
    def scale(self) -> float:
        """Return the scale of the noise."""
        return self.sensitivity / self.parameter_epsilon

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.laplace(scale=self.scale, size=count)

    def claim(self, public: Public) -> Claim:
        """Claim ε_p for each parameter, and their composition for an upload (CPQ eq. D.6)."""
        epsilon = self.parameter_epsilon
        return Claim.independent(LaplaceNoise(epsilon, public.parameters), self.delta, epsilon)


@MECHANISMS.register
class Gaussian(Additive):
    """Each vehicle adds the least Gaussian noise that gives (ε_p, δ) per parameter (Balle and Wang, 2018)."""

    name = "gaussian"
    display_name = "Gaussian"
    revision = 1

    epsilon: float | None = Field(default=1.0, gt=0)  # type: ignore[assignment]
    """This is the privacy budget ε, for what `mechanism.unit` names. A smaller ε is more private."""
    sigma: float | None = Field(default=None, gt=0)
    """If set, the noise has this standard deviation, in place of one that follows from `mechanism.epsilon`
    and `mechanism.unit`."""

    @model_validator(mode="before")
    @classmethod
    def _one_way_to_set_the_noise(cls, values: FieldValues) -> FieldValues:
        if values.get("sigma") is not None:
            return values | {"epsilon": None, "unit": "parameter"}
        if values.get("epsilon", 1.0) is None:
            raise ValueError("gaussian needs mechanism.epsilon or mechanism.sigma")
        return values

    @property
    def spends_delta(self) -> bool:
        return self.sigma is None

    def at_strength(self, strength: float) -> FieldValues:
        return {"sigma": self.sensitivity / strength}

    @cached_property
    def deviation(self) -> float:
        """Return the standard deviation of the noise."""
        if self.sigma is not None:
            return self.sigma
        from dp_accounting import get_sigma_gaussian

        # The root finder may stop on either side of the root.
        return float(self.sensitivity * get_sigma_gaussian(self.parameter_epsilon, self.delta) * (1 + 1e-9))

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.normal(scale=self.deviation, size=count)

    def claim(self, public: Public) -> Claim:
        """Claim (ε_p, δ) for each parameter, and one Gaussian mechanism for an upload (CPQ eq. D.7)."""
        from dp_accounting import get_epsilon_gaussian

        multiplier = self.deviation / self.sensitivity
        epsilon = self.epsilon
        if epsilon is None:
            # The root finder may stop on either side of the root.
            epsilon = float(get_epsilon_gaussian(multiplier, self.delta)) + 1e-11
        upload = GaussianNoise(multiplier, public.parameters)
        return Claim.independent(upload, self.delta, epsilon, delta_parameter=self.delta)
