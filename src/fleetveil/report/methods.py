"""A paragraph that states how a sweep's figures were made."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from fleetveil.files import read_json
from fleetveil.privacy.accounting import epsilon_text
from fleetveil.privacy.events import ADJACENCY
from fleetveil.report.results import CellResult, SweepResult

_SOFTWARE = {
    "fleetveil": "fleetveil",
    "python": "Python",
    "snakemake": "Snakemake",
    "flwr": "Flower",
    "numpy": "NumPy",
}
_SOFTWARE |= {"torch": "PyTorch", "scikit-learn": "scikit-learn"}
_LINKS = {
    "ideal": "an ideal link, on which every message arrives",
    "ns3": "IEEE 802.11p, simulated frame by frame",
    "replay": "IEEE 802.11p, with each frame's fate drawn from ns-3 traces",
}


def paragraph(sweep: SweepResult) -> str:
    cells = [cell for one in sweep.series for cell in one.cells]
    return " ".join([*_software(cells), *_settings(cells), *_statistics(sweep, cells), *_privacy(sweep)])


def _listed(values: Iterable[Any]) -> str:
    texts = (v if isinstance(v, str) else f"{v:g}" if isinstance(v, float) else json.dumps(v) for v in values)
    *first, last = dict.fromkeys(texts)
    return f"{', '.join(first)} and {last}" if first else last


def _software(cells: Sequence[CellResult]) -> Iterator[str]:
    folders = [cell.folders.get("train", cell.folders["cell"]) for cell in cells]
    manifests = [read_json(folder / "manifest.json") for folder in folders]
    names = _SOFTWARE | ({"libsumo": "SUMO"} if any("scenario" in cell.folders for cell in cells) else {})
    used = [f"{title} {_listed(m['versions'][name] for m in manifests)}" for name, title in names.items()]
    radios = {cell.folders["contacts"] for cell in cells if "contacts" in cell.folders}
    used += [f"ns-3 {yaml.safe_load((folder / 'config.yaml').read_bytes())['ns3']}" for folder in radios]
    yield f"Experiments ran on {_listed(used)}."
    schemes = [
        f"{m['signature']['scheme']} ({m['signature']['backend']})" for m in manifests if "signature" in m
    ]
    links = _listed(_LINKS.get(cell.config["link"]["name"], cell.config["link"]["name"]) for cell in cells)
    signed = _listed(schemes or (cell.config["signature"] for cell in cells))
    yield f"Messages went over {links}, signed with {signed}."


def _settings(cells: Sequence[CellResult]) -> Iterator[str]:
    for section in ("federation", "scenario", "task", "mechanism", "strategy", "link", "attack"):
        parts: dict[str, list[dict[str, Any]]] = {}
        for cell in cells:
            if section != "scenario" or "scenario" in cell.folders:
                parts.setdefault(cell.config[section].get("name", ""), []).append(cell.config[section])
        for name, own in parts.items():
            values = {key: [part[key] for part in own] for key in own[0] if key != "name"}
            values |= {
                k: [v and Path(v).name for v in values[k]] for k in ("map", "demand", "data") if k in values
            }
            given = [
                f"{key} {_listed(found)}"
                for key, found in values.items()
                if any(v is not None for v in found)
            ]
            if given or section in ("mechanism", "strategy"):
                yield f"{f'{section.capitalize()} {name}'.strip()}{': ' * bool(given)}{'; '.join(given)}."


def _statistics(sweep: SweepResult, cells: Sequence[CellResult]) -> Iterator[str]:
    seeds = sorted({cell.config["seed"] for cell in cells})
    over = (
        f"means over the seeds {_listed(seeds)}, with 95% Student-t intervals"
        if seeds[1:]
        else f"from seed {seeds[0]}"
    )
    yield f"Utility is the mean of the last tenth of the rounds on test data, and figures are {over}."
    if sweep.select:
        tried = max(map(len, sweep.candidates))
        yield f"For each mechanism, {_listed(sweep.select)} came from {tried} candidates, by validation data."
    if failed := sum(not cell.finished for cell in sweep.cells):
        yield f"{failed} of {len(sweep.cells)} runs did not finish and are left out."


def _privacy(sweep: SweepResult) -> Iterator[str]:
    bounds = []
    for one in sweep.series:
        epsilon, rounds = float(one.values("eps_run").max()), one.config["federation"]["rounds"]
        proven = f"ε ≤ {epsilon_text(epsilon)} at δ = {one.mean('delta'):g} over {rounds} rounds"
        bounds.append(f"{one.label}, {'no bound' if epsilon == float('inf') else proven}")
    yield f"Privacy is stated for a whole run, against an honest but curious roadside unit, with {ADJACENCY}:"
    yield f"{'; '.join(dict.fromkeys(bounds))}."
    yield "No bound covers when and where a vehicle makes contact, or the choice of settings."
    yield "Noise came from seeded generators, for repeatable simulation."
