"""What training leaves for a later release: each round's sealed sums, and the trustees' own state."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fleetveil.federation.loop import Federation
from fleetveil.files import read_json, replacing, write_json
from fleetveil.privacy.protocol import Party, Public

FOLDER = "sealed"
SIMULATION_ONLY = (
    "These keys derive from the cell's seed and lie beside what they seal. They protect nothing."
)


def round_file(folder: Path, round_: int, group: int) -> Path:
    return folder / FOLDER / f"round-{round_:06}-group-{group:04}.npz"


def write_round(folder: Path, round_: int, federation: Federation) -> None:
    for group, estimate in federation.estimates.items():
        if estimate.sealed:
            with replacing(round_file(folder, round_, group)) as draft:
                np.savez(draft, allow_pickle=False, survivors=estimate.senders, **estimate.sealed)


def write_trustees(folder: Path, federation: Federation) -> None:
    groups = [
        {
            "members": group.members,
            "public_seed": group.rsu.public.seed,
            "trustees": {me: group.parties[me].dump_state() for me in group.trustees},
        }
        for group in federation.groups
    ]
    if federation.groups[0].trustees:
        shared = federation.groups[0].rsu.public
        sizes = {"parameters": shared.parameters, "rounds": shared.rounds}
        write_json(
            folder / FOLDER / "trustees.json", {"simulation_only": SIMULATION_ONLY, **sizes, "groups": groups}
        )


@dataclass(frozen=True)
class Custody:
    public: Public
    trustees: list[Party]


def read_trustees(folder: Path) -> list[Custody]:
    """By group."""
    stored, found = read_json(folder / FOLDER / "trustees.json"), []
    for number, group in enumerate(stored["groups"]):
        members = tuple(group["members"])
        public = Public(number, members, stored["parameters"], stored["rounds"], seed=group["public_seed"])
        found.append(
            Custody(public, [Party(int(me), public, np.random.default_rng()) for me in group["trustees"]])
        )
        for party, state in zip(found[-1].trustees, group["trustees"].values(), strict=True):
            party.load_state(state)
    return found
