"""The baselines of the PSA paper: one flat secure sum for each resolution, and quantisation alone."""

import math
from collections.abc import Sequence

import numpy as np

from fleetveil.privacy.events import Claim, Event, SkellamNoise
from fleetveil.privacy.protocol import MECHANISMS, LocalMechanism, Party, Public
from fleetveil.privacy.secure import digits, packing
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.privacy.secure.distributed import Distributed, Quantised, Staged

_SEED_BYTES = 8


@MECHANISMS.register
class Ddg(Staged):
    """The distributed discrete Gaussian (Kairouz, Liu and Steinke, 2021), run once for each resolution."""

    name = "ddg"
    revision = 1

    def symbol_stages(self) -> list[Stage]:
        return digits.nested(self.radix, self.widths)

    def noise_shape(self, domain: Domain) -> list[float]:
        """The runs compose, and each gets an equal share of the budget."""
        sensitivities = [domain.sensitivity(stage) for stage in self.symbol_stages()]
        return [sensitivity / sensitivities[-1] for sensitivity in sensitivities]

    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray:
        scheme, at = self.scheme(rsu.public), self.training_resolution - 1
        return digits.centred(total[at], scheme.aggregation.moduli[at]) * scheme.stages[at].step


@MECHANISMS.register
class Skellam(Distributed):
    """One secure sum with Skellam noise (Agarwal, Kairouz and Liu, 2021), under its whole bound."""

    name = "skellam"
    revision = 1
    skellam_noise = True

    def symbol_stages(self) -> list[Stage]:
        return [Stage(self.radix, 0, self.layers)]

    def noise_shape(self, domain: Domain) -> list[float]:
        return [1.0]

    def event(self, domain: Domain, scales: Sequence[float], honest: int) -> Event:
        l2 = domain.sensitivity(self.symbol_stages()[0])
        # The difference is an integer vector, so its ℓ₁ norm is also at most its squared ℓ₂ norm.
        return SkellamNoise(honest * scales[0] ** 2, l2, min(math.sqrt(domain.dimensions) * l2, l2**2))

    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray:
        return digits.centred(total[0], self.scheme(rsu.public).aggregation.moduli[0])


@MECHANISMS.register
class Lattice(Quantised, LocalMechanism):
    """The same clipping and dithered lattice with no noise and no masks: compression alone."""

    name = "lattice"
    revision = 1
    coordinatewise = False

    def payload_bytes(self, parameters: int) -> int:
        return _SEED_BYTES + packing.packed_bytes(parameters, 2 * self.reach + 1)

    def encode(self, client: Party, update: np.ndarray) -> bytes:
        seed, reach = client.rng.bytes(_SEED_BYTES), self.reach
        points = digits.quantise(reach / self.clip * self.bound(update), _dither(seed, len(update)), reach)
        return seed + packing.pack(points.astype(np.int64) + reach, 2 * reach + 1)

    def reconstruct(self, public: Public, payload: bytes) -> np.ndarray:
        points = packing.unpack(payload[_SEED_BYTES:], public.parameters, 2 * self.reach + 1) - self.reach
        scaled = points - _dither(payload[:_SEED_BYTES], public.parameters)
        return np.asarray(scaled * (self.clip / self.reach), dtype=np.float32)

    def check_payload(self, rsu: Party, sender: int, payload: bytes) -> None:
        packing.unpack(payload[_SEED_BYTES:], rsu.public.parameters, 2 * self.reach + 1)

    def claim(self, public: Public) -> Claim:
        return Claim(note="The RSU knows the dither, so quantising protects nothing.")


def _dither(seed: bytes, count: int) -> np.ndarray:
    return np.random.default_rng(int.from_bytes(seed)).random(count) - 0.5
