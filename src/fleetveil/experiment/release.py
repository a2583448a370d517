"""`fleetveil release`: the trustees open more stages of a stored aggregate. No client takes part."""

from hashlib import sha256
from pathlib import Path

import numpy as np
import yaml

from fleetveil.errors import InputError
from fleetveil.experiment import publish
from fleetveil.experiment.ledger import Ledger
from fleetveil.experiment.rerun import resolve_name
from fleetveil.experiment.store import Store
from fleetveil.federation import sealed
from fleetveil.federation.sealed import Custody
from fleetveil.files import locked, read_json, replacing
from fleetveil.privacy import accounting
from fleetveil.privacy.mechanisms.psa import Psa
from fleetveil.privacy.secure.gate import survivors_digest


def release(store: Store, cell: str, round_: int, resolution: int) -> list[str]:
    name = resolve_name(cell, {path.parent.name for path in store.root.glob("cells/*/config.yaml")}, store)
    train = store.manifest(f"cells/{name}")["needs"]["train"]
    mechanism = _mechanism(store, name, train, round_, resolution)
    folder, path = store.root / train, store.ledger(train)
    groups = [
        one
        for one in sealed.read_trustees(folder)
        if sealed.round_file(folder, round_, one.public.group).exists()
    ]
    if not groups:
        raise InputError(
            f"Round {round_} of {name} had too few survivors, so nothing was sealed. Name another."
        )
    lines = []
    with locked(store.root / "locks" / f"ledger-{path.stem}"):
        ledger = Ledger.open(path)
        recorded, opened = len(ledger.entries), {}
        for custody in groups:
            opened[custody.public.group] = _open(mechanism, custody, folder, ledger, round_, resolution)
        uploads = read_json(folder / "training.json")["most_uploads_begun"]
        epsilon = max(
            mechanism.epsilon_after(one.public, uploads, ledger.finest(one.public.group))
            for one in sealed.read_trustees(folder)
        )
        ledger.save(epsilon, mechanism.delta)  # Before anything is shown.
        for group, (link, arrays) in opened.items():
            target = ledger.releases / f"round-{round_}-group-{group}-resolution-{resolution}.{link}.npz"
            with replacing(target) as draft:
                np.savez(draft, allow_pickle=False, **arrays)
            lines.append(f"The mean update of {len(arrays['survivors'])} survivors: {target}")
    publish.rewrite_reports(store, train)
    charged = len(ledger.entries) > recorded and resolution > mechanism.training_resolution
    return [
        *lines,
        f"{'Charged to' if charged else 'Nothing new is charged to'} {path}.",
        f"The run's ε is {accounting.epsilon_text(epsilon)} at δ = {mechanism.delta:g}, against the RSU, "
        f"over {uploads} uploads. Adjacency: {accounting.ADJACENCY}.",
        f"Simulation only. {sealed.SIMULATION_ONLY}",
    ]


def _mechanism(store: Store, name: str, train: str, round_: int, resolution: int) -> Psa:
    config = yaml.safe_load((store.root / "cells" / name / "config.yaml").read_bytes())
    if (kind := config["mechanism"].pop("name")) != Psa.name:
        raise InputError(f"{name} ran mechanism={kind}, which seals nothing. Name a cell with mechanism=psa.")
    mechanism = Psa.model_validate(config["mechanism"])
    if resolution > len(mechanism.widths):
        raise InputError(f"--resolution: {name} has {len(mechanism.widths)} stages. Give at most that.")
    if round_ > config["federation"]["rounds"]:
        raise InputError(f"--round: {name} has {config['federation']['rounds']} rounds. Give at most that.")
    if not store.is_finished(train):
        raise InputError(f"{store.root / train} is missing or damaged. Run `fleetveil rerun {name}` first.")
    return mechanism


def _open(
    mechanism: Psa, custody: Custody, folder: Path, ledger: Ledger, round_: int, resolution: int
) -> tuple[str, dict[str, np.ndarray]]:
    public = custody.public
    with np.load(sealed.round_file(folder, round_, public.group)) as stored:
        survivors, sums, closed = stored["survivors"].tolist(), stored["opened"], stored["sealed"]
    aggregate = sha256(sums.tobytes() + closed.tobytes()).hexdigest()
    link = ledger.charge(public.group, round_, resolution, survivors_digest(survivors), aggregate)
    if stages := range(len(sums), resolution):
        quorum = [mechanism.trustee(party) for party in custody.trustees[: mechanism.quorum]]
        tokens = {trustee.number: trustee.token(round_, survivors, stages) for trustee in quorum}
        sums = np.vstack([sums, mechanism.unseal(public, closed[: len(stages)], len(sums), tokens)])
    update = mechanism.mean_update(public, round_, survivors, mechanism.points(public, sums[:resolution]))
    return link, {"update": update, "survivors": np.array(survivors)}
