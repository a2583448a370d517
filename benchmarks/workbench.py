"""What the benchmarks share: prepared artifacts, fresh processes, and tables."""

import multiprocessing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetveil.experiment.job import run_step
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.schema import Config
from fleetveil.experiment.store import Store
from fleetveil.traffic.scenario import Scenario


@dataclass(frozen=True)
class Workbench:
    folder: Path

    def prepare(self, *overrides: str) -> tuple[Config, Scenario, dict[str, Path]]:
        """Builds all that a cell needs before training."""
        plan, store = Plan.make("cell", overrides), Store(self.folder)
        for step in plan.steps.values():
            if step.stage in ("scenario", "program", "contacts"):
                run_step(plan, store, step)
        config = Config.parse(plan.cells[0].config)
        folders = {role: self.folder / folder for role, folder in plan.cells[0].folders.items()}
        return config, Scenario(config.scenario, config.federation.clients, folders["scenario"]), folders


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a new process, so that its peak memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_mb() -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) * 1024 / 1e6


def print_table(rows: Sequence[dict[str, str]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
