"""What the RSU saw, and nothing else: its own models, the payloads sent to it, and when it was in touch."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fleetveil.files import replacing
from fleetveil.privacy.protocol import RSU, Estimate, Mechanism, Party, Public

ATTEMPT = np.dtype(
    [
        ("vehicle", "i4"),
        ("uplink", "?"),
        ("delivered", "?"),
        ("start_s", "f8"),
        ("end_s", "f8"),
        ("rsu", "f8"),
    ]
)


@dataclass(frozen=True)
class LoggedRound:
    """One group's round."""

    round: int
    group: int
    members: tuple[int, ...]
    model: np.ndarray  # As it was sent down.
    inbox: dict[str, dict[int, bytes]]
    attempts: np.ndarray
    state: dict[str, bytes] = field(default_factory=dict)  # The RSU's own, after the round.
    public_seed: int = 0

    def decode(self, mechanism: Mechanism, rounds: int) -> Estimate | None:
        public = Public(self.group, self.members, len(self.model), rounds, seed=self.public_seed)
        return mechanism.decode(
            Party(RSU, public, np.random.default_rng(0), self.round, None, dict(self.state), self.inbox)
        )


def write(folder: Path, rsu: Party, model: np.ndarray, transfers: pa.Table) -> None:
    group = rsu.public.group
    letters = [(phase, *letter) for phase, inbox in rsu.inbox.items() for letter in inbox.items()]
    own = transfers["group"].to_numpy() == group
    attempts = np.empty(own.sum(), dtype=ATTEMPT)
    for name in ATTEMPT.names or ():
        attempts[name] = transfers[name].to_numpy()[own]
    with replacing(folder / f"round-{rsu.round:06}-group-{group:04}.npz") as draft:
        np.savez(
            draft,
            round_and_group=[rsu.round, group],
            public_seed=rsu.public.seed,
            members=rsu.public.members,
            state=json.dumps(rsu.dump_state()),
            model=model,
            phases=np.array([phase for phase, _, _ in letters], dtype=str),
            senders=np.array([sender for _, sender, _ in letters], dtype=np.int32),
            ends=np.cumsum([len(payload) for _, _, payload in letters], dtype=np.int64),
            payloads=np.frombuffer(b"".join(payload for _, _, payload in letters), dtype=np.uint8),
            attempts=attempts,
        )


@dataclass(frozen=True)
class Log:
    """Yields its rounds in order, and one at a time, since a full-precision log is large."""

    folder: Path

    def __iter__(self) -> Iterator[LoggedRound]:
        return map(_read, sorted(self.folder.glob("round-*.npz")))


def _read(path: Path) -> LoggedRound:
    with np.load(path) as stored:
        inbox: dict[str, dict[int, bytes]] = {}
        payloads: Sequence[np.ndarray] = np.split(stored["payloads"], stored["ends"])[:-1]
        for phase, sender, payload in zip(stored["phases"], stored["senders"], payloads, strict=True):
            inbox.setdefault(str(phase), {})[int(sender)] = payload.tobytes()
        round_, group = stored["round_and_group"].tolist()
        members = tuple(stored["members"].tolist())
        state = {name: bytes.fromhex(value) for name, value in json.loads(str(stored["state"])).items()}
        return LoggedRound(
            round_,
            group,
            members,
            stored["model"],
            inbox,
            stored["attempts"],
            state,
            int(stored["public_seed"]),
        )
