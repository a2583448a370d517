"""How a clipped update becomes noisy symbols, and how their sum becomes a mean update (PSA section IV)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fleetveil.privacy.protocol import Party, Public
from fleetveil.privacy.secure import digits, noise, rotation
from fleetveil.privacy.secure.aggregation import Aggregation
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.streams import stream


@dataclass(frozen=True)
class Scheme:
    """All that follows from the settings and a group's public parameters. Stages run from coarse to fine."""

    domain: Domain
    gain: float  # The steps of the finest lattice for each unit of the update.
    rotated: bool
    stages: list[Stage]
    skellam_noise: bool
    scales: list[float]  # One client's noise in each stage, in that stage's steps.
    margins: list[int]  # The digits that each stage's modulus has beyond one client's symbol.
    honest: int  # The number of survivors whose noise counts.
    aggregation: Aggregation


def noisy_symbols(scheme: Scheme, client: Party, clipped_update: np.ndarray) -> np.ndarray:
    """Return a row of noisy symbols for each stage (PSA eq. 7 and 10).

    The symbols, and the share of rotated coordinates that were clipped, stay in the client's scratch space
    for the simulation's metrics.
    """
    reach = scheme.domain.reach
    scaled = scheme.gain * clipped_update
    if scheme.rotated:
        scaled = rotation.rotate(scaled, _signs(client.public.seed, client.round, scheme.domain.dimensions))
        client.scratch["clipped"] = np.count_nonzero(np.abs(scaled) > reach) / len(scaled)
        scaled = scaled.clip(-reach, reach)
    dithers = _dithers(client.public.seed, client.round, len(client.public.members), len(scaled))
    points = digits.quantise(scaled, dithers[scheme.aggregation.graph.places[client.me]], reach)
    sampler = noise.skellam if scheme.skellam_noise else noise.discrete_gaussian
    symbols = np.array(
        [
            stage.symbols(points) + sampler(scale).draw(client.rng, len(points))
            for stage, scale in zip(scheme.stages, scheme.scales, strict=True)
        ]
    )
    client.scratch["symbols"] = symbols
    return symbols


def forged_symbols(scheme: Scheme, client: Party, signs: np.ndarray, forgers: int) -> np.ndarray:
    """Return symbols with which the forgers together fill half of each sum's range. More would wrap."""
    if scheme.rotated:
        round_signs = _signs(client.public.seed, client.round, scheme.domain.dimensions)
        signs = np.sign(rotation.rotate(signs.astype(float), round_signs))
    return np.asarray(scheme.aggregation.moduli_column // (4 * forgers) * signs.astype(np.int64))


def mean_update(
    scheme: Scheme, public: Public, round_: int, survivors: Sequence[int], points: np.ndarray
) -> np.ndarray:
    """Return the survivors' mean update, from the noisy sum of their lattice points (PSA eq. 17)."""
    dithers = _dithers(public.seed, round_, len(public.members), scheme.domain.dimensions)
    survived = np.isin(public.members, survivors).astype(float)
    mean = (points - survived @ dithers) / (scheme.gain * len(survivors))
    if scheme.rotated:
        mean = rotation.rotate_back(mean, _signs(public.seed, round_, len(mean)), public.parameters)
    return np.asarray(mean, dtype=np.float32)


@lru_cache(maxsize=1)
def _dithers(seed: int, round_: int, clients: int, dimensions: int) -> np.ndarray:
    """Return a row of public dithers for each member. They are drawn once for the whole simulated group."""
    dithers = stream(seed, "dither", round_).random((clients, dimensions))
    dithers -= 0.5
    return dithers


@lru_cache(maxsize=1)
def _signs(seed: int, round_: int, dimensions: int) -> np.ndarray:
    """Return the public signs of this round's rotation."""
    return stream(seed, "rotation", round_).choice([-1.0, 1.0], dimensions)
