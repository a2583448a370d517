"""Which artifacts a cell consists of, and what goes into each one's key."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fleetveil.experiment.schema import Config
from fleetveil.files import content_digest, digest
from fleetveil.radio import toolchain
from fleetveil.traffic.roads import source_files

# Raise a stage's revision when the same inputs give another output. Components have their own.
REVISIONS = {
    "program": 1,
    "download": 1,
    "data": 1,
    "scenario": 1,
    "contacts": 1,
    "train": 1,
    "attack": 1,
    "account": 1,
    "audit": 1,
    "calibration": 1,
    "cell": 1,
}


@dataclass(frozen=True)
class Step:
    """One artifact. Folders are relative to the results folder."""

    stage: str
    folder: str
    reads: dict[str, Any]  # All that is in the key.
    needs: dict[str, str]  # The folders that its job opens, by role.
    cost: dict[str, float] = field(default_factory=dict)  # Estimates: `seconds`, `bytes` and `memory_mb`.

    @property
    def name(self) -> str:
        return self.folder.rpartition("/")[2]


def steps(config: Config) -> dict[str, Step]:
    """By role, each after those that it needs."""
    found: dict[str, Step] = {}

    def add(role: str, label: str, reads: dict[str, Any], upstream: str = "", opens: str = "") -> None:
        """The `upstream` roles are in the key. Those that it only `opens` cannot change the result."""
        stage = {"ns3_program": "program", "shadow": "train"}.get(role.partition(":")[0], role)
        keyed = {name: found[name].name.rpartition("-")[2] for name in upstream.split() if name in found}
        reads = {"revision": REVISIONS[stage], **reads, "upstream": keyed}
        needs = {name: found[name].folder for name in f"{upstream} {opens}".split() if name in found}
        parent = "cells" if stage == "cell" else f"artifacts/{stage}"
        found[role] = Step(stage, f"{parent}/{label}-{digest(reads)}", reads, needs)

    link, federation = config.link, config.federation
    scenario = config.scenario.key()
    rsus = scenario.pop("rsus")  # Traffic does not depend on them.
    map_label = re.sub(r"[^A-Za-z0-9_]+", "_", Path(config.scenario.map).name.partition(".")[0])[:40]
    if config.driven:
        scenario |= {name: _file_digest(scenario[name]) for name in ("map", "demand") if scenario[name]}
        add(
            "scenario",
            map_label,
            {"scenario": scenario, "clients": federation.clients, "sumo": _sumo_version()},
        )

    task = config.task
    which = {name: value for name, value in task.key().items() if name in ("name", "revision", "source")}
    if (wanted := task.download_key()) is not None:
        add("download", task.name, wanted)
    if (data := task.data_key()) is not None:
        add("data", task.name, {"task": which, **data}, "download")

    radio: dict[str, Any] = {"rsus": rsus} if federation.group_size and federation.grouping == "zone" else {}
    if link.program:
        radio = {"rsus": rsus, "ns3": _ns3().version}
        add("ns3_program", "ns3", _program("ns3"))
        add("program", link.program, _program(link.program))
        add("contacts", f"{map_label}-{link.name}", {"link": link.key(), **radio}, "scenario", "ns3_program")

    mechanism, public = config.mechanism, config.publics()[0]
    epsilon = getattr(mechanism, "epsilon", None)
    budget = mechanism.name + ("" if epsilon is None else f"-eps{epsilon:g}")
    if mechanism.needs_calibration:
        size = {"clients": federation.clients, "parameters": public.parameters, "rounds": public.rounds}
        add("calibration", budget, {"mechanism": mechanism.key(), **size})

    ungrouped = {} if federation.group_size else {"grouping": None}
    prefix = ("" if task.name == "routing" else f"{task.name}-") + f"{budget}-{link.name}"

    def add_training(role: str, seed: int) -> None:
        reads = {
            "seed": seed,
            "signature": config.signature,
            "federation": federation.key() | {"record": config.records} | ungrouped,
            **{group: part.key() for group, part in config.components().items() if group != "attack"},
            **radio,
        }
        upstream = "scenario data calibration" + " contacts" * link.reads_contacts
        add(role, f"{prefix}-seed{seed}", reads, upstream, "program")

    label = f"{prefix}-seed{config.seed}"
    add_training("train", config.seed)
    if config.attacked:
        shadows = {f"shadow:{seed}": seed for seed in config.attack.shadows(config.seed)}
        for role, seed in shadows.items():
            add_training(role, seed)
        runs = " ".join(["train", *shadows])
        add(
            "attack",
            f"{config.attack.name}-{label}",
            {"attack": config.attack.key()},
            runs,
            "scenario calibration",
        )
    add("account", label, {"mechanism": mechanism.accounting_key()}, "train", "calibration")
    if config.audited:
        reads = {
            "mechanism": mechanism.accounting_key(),
            "audit": config.audit.key(),
            "clients": len(public.members),
        }
        add("audit", budget, reads, "calibration")
    add("cell", label, {}, "train attack account audit")
    return found


@cache
def _file_digest(name_or_path: str) -> str:
    return content_digest(source_files(name_or_path))


@cache
def _sumo_version() -> str:
    return version("libsumo")


_ns3 = cache(toolchain.Ns3.find)


@cache
def _program(name: str) -> dict[str, Any]:
    # The program finds ns-3's libraries by their path, so another installation needs another build.
    where = digest(str(_ns3().core)) if name == "ns3" else None
    return {"program": name, "sources": content_digest(toolchain.SOURCES.iterdir()), "ns3": where}
