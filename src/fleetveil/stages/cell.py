"""Copies a cell's results into one folder, which can be sent to someone on its own."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fleetveil.config.schema import Config, ConfigValues
from fleetveil.files import read_json, write_json
from fleetveil.stages import labels
from fleetveil.stages.account import Account
from fleetveil.stages.attack import RunAttack
from fleetveil.stages.audit import Audit
from fleetveil.stages.inputs import Artifact, Folder, Inputs, OutsideTheKey
from fleetveil.stages.stage import CELL, CellPlanner, Cost, Stage, register
from fleetveil.stages.train import Train


@dataclass(frozen=True)
class CellInputs(Inputs):
    train: Folder
    attack: Folder | None
    account: Folder
    audit: Folder | None
    config: Annotated[ConfigValues, OutsideTheKey("It is only recorded, and never read.")]


@register
class AssembleCell(Stage[CellInputs]):
    name = CELL
    inputs = CellInputs
    outputs = (*Train.outputs, "privacy.json", "attacks.json", "config.yaml")

    def plan(self, cell: CellPlanner) -> Artifact[CellInputs]:
        inputs = CellInputs(
            train=cell.required(Train),
            attack=cell.optional(RunAttack),
            account=cell.required(Account),
            audit=cell.optional(Audit),
            config=cell.config.values,
        )
        return cell.add(self, labels.of_cell(cell.config), inputs)

    def cost(self, config: Config) -> Cost:
        return Cost(seconds=0.7, memory_mb=100)

    def stored_config(self, inputs: CellInputs) -> dict[str, Any]:
        return inputs.config

    def run(self, inputs: CellInputs, folder: Path) -> None:
        for name in Train.outputs:
            shutil.copyfile(inputs.train.path / name, folder / name)
        proven = read_json(inputs.account.path / "privacy.json")
        audit = read_json(inputs.audit.path / "audit.json") if inputs.audit else {}
        write_json(folder / "privacy.json", {**proven, "eps_audit": audit.get("eps_audit"), "audit": audit})
        attacks = read_json(inputs.attack.path / "attacks.json") if inputs.attack else {}
        write_json(folder / "attacks.json", attacks)
