"""What `ddg`, `skellam` and `psa` share: clip, dither, split into symbols, add noise, and sum securely."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fleetveil.crypto.envelope import Rejected
from fleetveil.crypto.masks import LARGEST_MODULUS
from fleetveil.errors import InputError
from fleetveil.privacy.clipping import clip_norm
from fleetveil.privacy.events import Claim, Event
from fleetveil.privacy.protocol import RSU, Estimate, Letters, Mechanism, Party, Phase, Public, Upload
from fleetveil.privacy.secure import design, digits, margins, noise, rotation
from fleetveil.privacy.secure.aggregation import Aggregation
from fleetveil.privacy.secure.design import Domain
from fleetveil.privacy.secure.digits import Stage
from fleetveil.privacy.secure.graph import cached_graph, degree_for
from fleetveil.privacy.secure.metrics import SECURE_SUM_METRICS
from fleetveil.streams import stream


class Quantised(Mechanism):
    """A clipped update on an integer lattice whose range it fills."""

    clip: float = Field(default=1.0, gt=0)
    """Radius of the ball that the whole update is clipped to."""
    radix: int = Field(default=3, ge=3)
    """ρ, which is odd."""
    layers: int = Field(default=4, ge=1)
    """L: a parameter takes ρ^L levels."""

    @model_validator(mode="after")
    def _digits_are_balanced(self) -> Self:
        if self.radix % 2 == 0 or self.layers * math.log2(self.radix) > 32:
            raise ValueError("radix must be odd, and radix^layers at most 2^32")
        return self

    @property
    def reach(self) -> int:
        return int(self.radix**self.layers // 2)

    def bound(self, update: np.ndarray) -> np.ndarray:
        return clip_norm(update, self.clip)


@dataclass(frozen=True)
class Scheme:
    """All that follows from the settings and a group's public parameters. Stages run from coarse to fine."""

    domain: Domain
    gain: float
    stages: list[Stage]
    scales: list[float]
    margins: list[int]
    honest: int
    aggregation: Aggregation


class Distributed(Quantised):
    """The RSU learns only noisy sums, so each client adds a share of the noise."""

    skellam_noise: ClassVar[bool] = False
    declared_metrics = SECURE_SUM_METRICS

    epsilon: float = Field(default=6.0, gt=0)
    """The budget for one `unit`, with every stage released."""
    unit: Literal["upload", "run"] = "run"
    """`upload` or `run`."""
    delta: float = Field(default=1e-6, gt=0, lt=1)
    """δ of that budget."""
    rotation: float | None = Field(default=None, gt=0)
    """γ. Rotates the update at random and clips each coordinate at γ·clip/√d. `null` does not rotate."""
    margin: margins.Rule = "worst_case"
    """What sizes the moduli: `worst_case`; `concentration` or `exact`, which assume independent digits."""
    carry_probability: float = Field(default=1e-3, gt=0, lt=1)
    """The chance of any wrap-around in the whole run that the margins allow."""
    survivors: float = Field(default=1.0, gt=0, le=1)
    """The share of a group whose uploads a release needs. Default: those sampled, halved over a radio."""
    colluders: int = Field(default=0, ge=0)
    """Clients who may help the RSU, and whose noise therefore does not count."""
    neighbours: int = Field(default=64, ge=4)
    """Clients with whom each one masks. A smaller group masks with all."""
    threshold: float = Field(default=1 / 3, gt=0, le=1)
    """The share of a client's neighbours who together can recover its secrets."""

    @cached_property
    def _schemes(self) -> dict[tuple[int, ...], Scheme]:
        return {}

    @abstractmethod
    def symbol_stages(self) -> list[Stage]: ...

    @abstractmethod
    def noise_shape(self, domain: Domain) -> list[float]:
        """The stages' noise scales, up to one factor."""

    def event(self, domain: Domain, scales: Sequence[float], honest: int) -> Event:
        """The release of as many stages as there are `scales`."""
        return design.gaussian_event(domain, self.symbol_stages()[: len(scales)], scales, honest)

    @abstractmethod
    def lattice_sum(self, rsu: Party, total: np.ndarray) -> np.ndarray | None:
        """The noisy sum of the survivors' points, from the unmasked residues."""

    def usual(self, turnout: float) -> dict[str, Any]:
        return {"mechanism.survivors": turnout}

    def scheme(self, public: Public) -> Scheme:
        key = (public.group, len(public.members), public.parameters, public.rounds, public.seed)
        if key not in self._schemes:
            self._schemes[key] = self._design(public)
        return self._schemes[key]

    def _design(self, public: Public) -> Scheme:
        clients, stages, reach = len(public.members), self.symbol_stages(), self.reach
        if self.rotation is None:
            domain = Domain(public.parameters, reach, reach)
        else:
            dimensions = rotation.padded(public.parameters)
            domain = Domain(dimensions, reach * math.sqrt(dimensions) / self.rotation, reach)
        least, degree = math.ceil(self.survivors * clients - 1e-9), degree_for(clients, self.neighbours)
        threshold, watched_by = max(math.ceil(self.threshold * degree - 1e-9), 2), max(self.colluders, 1)
        graph = cached_graph(public.members, degree, public.seed)
        if clients < 3 or least - self.colluders < 2:
            raise InputError(
                f"mechanism={self.name} hides a client in a sum, so a group needs three clients and two "
                "honest survivors. Raise federation.clients or mechanism.survivors, or lower "
                "mechanism.colluders."
            )
        if threshold <= watched_by or not graph.hides(public.members, watched_by):
            raise InputError(
                f"mechanism.colluders={self.colluders} could unmask a client. Raise mechanism.neighbours or "
                "mechanism.threshold."
            )
        honest, uploads = least - self.colluders, public.rounds if self.unit == "run" else 1
        scales = design.calibrate(
            self.noise_shape(domain),
            lambda s: self.event(domain, s, honest),
            uploads,
            self.epsilon,
            self.delta,
        )
        failure = self.carry_probability / (domain.dimensions * len(stages) * public.rounds)
        found = [
            design.margin(self.margin, stage, reach, scale, clients, failure, self.skellam_noise)
            for stage, scale in zip(stages, scales or (), strict=False)
        ]
        moduli = tuple(stage.base * self.radix**m for stage, m in zip(stages, found, strict=False))
        if scales is None or max(moduli) > LARGEST_MODULUS:
            raise InputError(
                f"mechanism={self.name} would need a noise scale above {noise.LARGEST_SCALE:,} steps, or a "
                "modulus above 2^46. Raise mechanism.epsilon, or lower mechanism.layers."
            )
        aggregation = Aggregation(graph, threshold, least, watched_by, domain.dimensions, moduli)
        return Scheme(domain, domain.l2_bound / self.clip, stages, scales, found, honest, aggregation)

    def check(self, public: Public) -> None:
        self.scheme(public)

    def least_uploads(self, public: Public) -> int:
        return self.scheme(public).aggregation.least_survivors

    def upload_bytes(self, public: Public) -> int:
        return sum(self.scheme(public).aggregation.stage_bytes)

    def symbols(self, client: Party, update: np.ndarray) -> np.ndarray:
        """Each stage's noisy symbols (PSA eq. 7 and 10)."""
        public, scheme = client.public, self.scheme(client.public)
        scaled, reach = scheme.gain * self.bound(update), scheme.domain.reach
        if self.rotation is not None:
            scaled = rotation.rotate(scaled, _signs(public.seed, client.round, scheme.domain.dimensions))
            client.scratch["clipped"] = np.count_nonzero(np.abs(scaled) > reach) / len(scaled)
            scaled = scaled.clip(-reach, reach)
        dithers = _dithers(public.seed, client.round, len(public.members), len(scaled))
        points = digits.quantise(scaled, dithers[scheme.aggregation.graph.places[client.me]], reach)
        sampler = noise.skellam if self.skellam_noise else noise.discrete_gaussian
        client.scratch["symbols"] = np.array(
            [
                stage.symbols(points) + sampler(scale).draw(client.rng, len(points))
                for stage, scale in zip(scheme.stages, scheme.scales, strict=True)
            ]
        )
        return np.asarray(client.scratch["symbols"])

    def encode(self, client: Party, update: np.ndarray) -> bytes | None:
        return self.scheme(client.public).aggregation.mask(client, self.symbols(client, update))

    def mean_update(
        self, public: Public, round_: int, survivors: Sequence[int], points: np.ndarray
    ) -> np.ndarray:
        """PSA eq. 17, over the survivors."""
        scheme = self.scheme(public)
        dithers = _dithers(public.seed, round_, len(public.members), scheme.domain.dimensions)
        present = np.isin(public.members, survivors).astype(float)
        mean = (points - present @ dithers) / (scheme.gain * len(survivors))
        if self.rotation is not None:
            mean = rotation.rotate_back(mean, _signs(public.seed, round_, len(mean)), public.parameters)
        return np.asarray(mean, dtype=np.float32)

    def decode(self, rsu: Party) -> Estimate | None:
        total = self.scheme(rsu.public).aggregation.total(rsu)
        if total is None or (points := self.lattice_sum(rsu, total)) is None:
            return None
        survivors = tuple(sorted(rsu.inbox[Upload.name]))
        mean = self.mean_update(rsu.public, rsu.round, survivors, points)
        return Estimate(survivors, mean[None], rsu.scratch.get("sealed", {}))

    def measure(self, rsu: Party, clients: Mapping[int, Party]) -> dict[str, float]:
        """A carry is a coordinate whose true noisy sum lies outside its modulus (PSA Lemma 1)."""
        aggregation = self.scheme(rsu.public).aggregation
        own = [clients[me].scratch for me in rsu.inbox.get(Upload.name, {})]
        true_sum = sum(scratch["symbols"] for scratch in own)
        return {
            "carries": int(np.count_nonzero(np.abs(true_sum) > aggregation.column // 2)),
            "clipped_coordinates": float(
                np.mean([scratch.get("clipped", np.nan) for scratch in own] or np.nan)
            ),
        }

    def send_keys(self, client: Party) -> Letters:
        return {RSU: self.scheme(client.public).aggregation.send_keys(client)}

    def keys_bytes(self, public: Public, sender: int) -> int:
        return self.scheme(public).aggregation.keys_bytes(sender)

    def forward_keys(self, rsu: Party) -> Letters:
        return self.scheme(rsu.public).aggregation.forward_keys(rsu.inbox["KEYS"])

    def receive_keys(self, party: Party, sender: int, payload: bytes) -> None:
        self.scheme(party.public).aggregation.receive_keys(party, payload)

    def setup_phases(self) -> Sequence[Phase]:
        def check(rsu: Party, sender: int, payload: bytes) -> None:
            if len(payload) != self.keys_bytes(rsu.public, sender):
                raise Rejected("malformed")

        return Phase("KEYS", self.send_keys, check), Phase(
            "FORWARD", self.forward_keys, self.receive_keys, "rsu"
        )

    def round_phases(self) -> Sequence[Phase | Upload]:
        def own(handler: Callable[..., Any]) -> Callable[..., Any]:
            return lambda party, *rest: handler(self.scheme(party.public).aggregation, party, *rest)

        return (
            Phase("shares", own(Aggregation.send_shares), own(Aggregation.check_shares)),
            Phase("roster", own(Aggregation.send_roster), by="rsu"),
            Upload(self.encode, own(Aggregation.add_upload)),
            Phase("survivors", own(Aggregation.send_survivors), by="rsu"),
            Phase("unmask", own(Aggregation.send_unmasking), own(Aggregation.check_unmasking)),
        )

    def stages_opened(self) -> int:
        return len(self.symbol_stages())

    def claim(self, public: Public) -> Claim:
        scheme = self.scheme(public)
        domain, opened = scheme.domain, scheme.scales[: self.stages_opened()]
        stages = [
            {
                "layers": stage.width,
                "step": stage.step,
                "sensitivity_steps": domain.sensitivity(stage),
                "noise_steps": scale,
                "tau": None if self.skellam_noise else noise.convolution_correction(scale, scheme.honest),
                "margin": margin,
            }
            for stage, scale, margin in zip(scheme.stages, scheme.scales, scheme.margins, strict=True)
        ]
        bits = sum(map(math.log2, scheme.aggregation.moduli))
        return Claim(
            self.event(domain, opened, scheme.honest),
            self.delta,
            eps_parameter=math.nan,  # Nobody sees one client's parameter.
            eps_pair=math.nan,
            eps_peer=math.nan,
            upload_to_peer=self.event(domain, opened, scheme.honest - (not self.colluders)),
            note=(
                f"The RSU sees only sums over at least {scheme.aggregation.least_survivors} clients, of whom "
                f"{scheme.honest} are taken as honest. It is assumed to follow the protocol."
            ),
            design={
                "honest_survivors": scheme.honest,
                "dimensions": domain.dimensions,
                "payload_bits": bits * domain.dimensions / public.parameters,
                "stages": stages,
            },
        )


@lru_cache(maxsize=1)
def _dithers(seed: int, round_: int, clients: int, dimensions: int) -> np.ndarray:
    """Public, with a row for each member. They are drawn once for the whole simulated group."""
    dithers = stream(seed, "dither", round_).random((clients, dimensions))
    dithers -= 0.5
    return dithers


@lru_cache(maxsize=1)
def _signs(seed: int, round_: int, dimensions: int) -> np.ndarray:
    return stream(seed, "rotation", round_).choice([-1.0, 1.0], dimensions)


class Staged(Distributed):
    """A mechanism that serves several resolutions."""

    stages: int | list[int] = 1
    """Resolutions served: their number, or each one's layers from coarse to fine, as `[1,3]`."""
    resolution: int | None = Field(default=None, ge=1)
    """How many of them training uses, from the coarsest. Default: all."""

    @model_validator(mode="after")
    def _stages_share_out_the_layers(self) -> Self:
        count = self.stages if isinstance(self.stages, int) else len(self.stages)
        if not 1 <= count <= self.layers or sum(self.widths) != self.layers or min(self.widths) < 1:
            raise ValueError(
                f"stages must be a number from 1 to layers ({self.layers}), or a list of widths with that sum"
            )
        if (self.resolution or 0) > len(self.widths):
            raise ValueError(f"resolution must be at most the number of stages ({len(self.widths)})")
        return self

    @property
    def widths(self) -> list[int]:
        if isinstance(self.stages, list):
            return self.stages
        return [len(part) for part in np.array_split(range(self.layers), self.stages)]

    @property
    def training_resolution(self) -> int:
        return self.resolution or len(self.widths)
