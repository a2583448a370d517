"""PSA's second baseline: one flat secure sum with Skellam noise."""

import math
from collections.abc import Sequence

import numpy as np

from fleetveil.privacy.events import Event, SkellamNoise
from fleetveil.privacy.protocol import MECHANISMS, Party
from fleetveil.privacy.secure import digits
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.privacy.secure.distributed import Distributed


@MECHANISMS.register
class Skellam(Distributed):
    """One secure sum, to which each vehicle adds Skellam noise (Agarwal, Kairouz and Liu, 2021)."""

    name = "skellam"
    display_name = "Skellam"
    revision = 1
    skellam_noise = True

    def symbol_stages(self) -> list[Stage]:
        return [Stage(self.radix, finer=0, width=self.layers)]

    def noise_shape(self, domain: Domain) -> list[float]:
        return [1.0]

    def event(self, domain: Domain, scales: Sequence[float], honest: int) -> Event:
        """Claim the honest survivors' noise, whose sum is Skellam noise again."""
        [stage] = self.symbol_stages()
        [scale] = scales
        l2 = domain.sensitivity(stage)
        # The difference is an integer vector, so its ℓ₁ norm is also at most its squared ℓ₂ norm.
        l1 = min(math.sqrt(domain.dimensions) * l2, l2**2)
        return SkellamNoise(variance=honest * scale**2, l2=l2, l1=l1)

    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray:
        [modulus] = self.scheme(rsu.public).aggregation.moduli
        return digits.centred(total[0], modulus)
