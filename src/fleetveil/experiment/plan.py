"""A sweep with every key worked out. It is stored, so that a job need not compose or hash anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from fleetveil.experiment import costs, keys, plugins
from fleetveil.experiment.keys import Step
from fleetveil.experiment.schema import Config
from fleetveil.experiment.store import FORMAT, Store, check_format
from fleetveil.files import read_json, write_json
from fleetveil.radio.toolchain import find_compiler
from fleetveil.report import selection


@dataclass(frozen=True)
class PlannedCell:
    config: dict[str, Any]
    axes: dict[str, Any]  # None where an axis does not apply.
    folders: dict[str, str]  # By role.
    blocks: list[int]  # The sizes of the model's layers, so that no job need read the user's files for them.

    @classmethod
    def of(cls, config: Config, axes: Sequence[str], steps: dict[str, Step]) -> "PlannedCell":
        """Adds the cell's own to `steps`."""
        own, dump = keys.steps(config), config.dump()
        steps |= {
            s.folder: replace(s, cost=costs.of(s, config)) for s in own.values() if s.folder not in steps
        }
        folders, blocks = (
            {role: step.folder for role, step in own.items()},
            config.task.blocks(config.roads()),
        )
        return cls(dump, {key: selection.value_at(dump, key) for key in axes}, folders, blocks)

    @property
    def name(self) -> str:
        return self.folders["cell"].rpartition("/")[2]


@dataclass(frozen=True)
class Plan:
    name: str
    description: str
    axes: list[str]
    cells: list[PlannedCell]
    steps: dict[str, Step]  # By folder, each after those that it needs.
    select: list[str] = field(default_factory=list)
    plugins: dict[str, Any] = field(default_factory=dict)  # For `plugins.reload`.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def make(cls, sweep_name: str, overrides: Sequence[str]) -> "Plan":
        from fleetveil.experiment import sweep, sweep_file

        file = sweep_file.read(sweep_file.find(sweep_name))
        loaded = plugins.load(file.plugins)
        expanded = sweep.expand(file, overrides)
        cells: dict[str, PlannedCell] = {}
        steps: dict[str, Step] = {}
        for config in expanded.configs:
            planned = PlannedCell.of(config, expanded.axes, steps)
            cell = cells.setdefault(planned.name, planned)
            # Two points with one key differ only in what the cell never reads.
            cell.axes.update({key: None for key, value in planned.axes.items() if cell.axes[key] != value})
        selection.check(file.select, expanded.axes, [cell.config for cell in cells.values()])
        notes = [*expanded.notes, *(f"{key} applies to no cell of this sweep." for key in expanded.unused)]
        return cls(
            file.name, file.description, expanded.axes, [*cells.values()], steps, file.select, loaded, notes
        )

    def dump(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "name": self.name,
            "description": self.description,
            "axes": self.axes,
            "select": self.select,
            "plugins": self.plugins,
            "cells": [vars(cell) for cell in self.cells],
            "steps": [vars(step) for step in self.steps.values()],
        }

    def save(self, path: Path) -> None:
        write_json(path, self.dump(), indent=None)

    @classmethod
    def load(cls, path: Path) -> "Plan":
        stored = check_format(read_json(path), path)
        cells = [PlannedCell(**cell) for cell in stored["cells"]]
        steps = {step["folder"]: Step(**step) for step in stored["steps"]}
        return cls(
            stored["name"],
            stored["description"],
            stored["axes"],
            cells,
            steps,
            stored["select"],
            stored["plugins"],
        )

    def cell_with(self, folder: str) -> PlannedCell:
        """A cell that has this artifact. For training, its own cell comes before one that it shadows."""
        having = [cell for cell in self.cells if folder in cell.folders.values()]
        return next((cell for cell in having if cell.folders["train"] == folder), having[0])

    def to_run(self, store: Store) -> dict[str, Step]:
        """The steps that the sweep's report still waits for."""
        pending: dict[str, Step] = {}
        is_finished = cache(store.is_finished)

        def want(folder: str) -> None:
            if folder not in pending and not is_finished(folder):
                for needed in self.steps[folder].needs.values():
                    want(needed)
                pending[folder] = self.steps[folder]

        for cell in self.cells:
            for role in ("scenario", "contacts", "cell"):
                if role in cell.folders:
                    want(cell.folders[role])
        return pending


def check_tools(steps: Sequence[Step]) -> None:
    if any(step.stage == "program" for step in steps):
        find_compiler()
