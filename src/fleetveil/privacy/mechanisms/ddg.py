"""PSA's first baseline: one flat secure sum with discrete Gaussian noise for each resolution."""

from collections.abc import Sequence

import numpy as np

from fleetveil.privacy.events import Event
from fleetveil.privacy.protocol import MECHANISMS, Party
from fleetveil.privacy.secure import design, digits
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.privacy.secure.staged import Staged


@MECHANISMS.register
class Ddg(Staged):
    """A secure sum with discrete Gaussian noise (Kairouz, Liu and Steinke, 2021) for each resolution."""

    name = "ddg"
    display_name = "DDG"
    revision = 1

    def symbol_stages(self) -> list[Stage]:
        return digits.nested(self.radix, self.widths)

    def noise_shape(self, domain: Domain) -> list[float]:
        """Return noise in proportion to sensitivity, which gives each run an equal share of the budget."""
        sensitivities = [domain.sensitivity(stage) for stage in self.symbol_stages()]
        return [sensitivity / sensitivities[-1] for sensitivity in sensitivities]

    def event(self, domain: Domain, scales: Sequence[float], honest: int) -> Event:
        """Claim that each run is ρ-zCDP by PSA eq. 31. The RSU learns every run, so their ρ add up."""
        return design.gaussian_event(domain, self.symbol_stages(), scales, honest)

    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray:
        scheme = self.scheme(rsu.public)
        run = self.training_resolution - 1
        return digits.centred(total[run], scheme.aggregation.moduli[run]) * scheme.stages[run].step
