"""What all rules share: the run that `--config` describes, its schedule, and the command of a job."""

import gc
import os
import shlex
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from snakemake.settings.types import DeploymentMethod

from fleetveil.config import overrides
from fleetveil.config.schema import known_keys
from fleetveil.errors import FleetveilError, InputError, suggest
from fleetveil.locations import BUNDLED, PACKAGE
from fleetveil.stages.stage import all_stages
from fleetveil.workflow.controller import Controller
from fleetveil.workflow.run import Run, is_plain
from fleetveil.workflow.schedule import Schedule

_CONFIG_KEYS = ("sweep", "overrides", "results", "trials")


class RuleContext:
    """The Snakefile's `RUN`. Users' rules may call `sweep_file`, `cell_files` and `path`."""

    # `fleetveil run` and `rerun` start Snakemake in their own process, and leave here what they have planned.
    handed_over: ClassVar[Controller | None] = None

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        gc.set_threshold(100_000)  # A large sweep's jobs are many objects, and none is garbage.
        self.workflow = workflow
        self.stages_with_rules: set[str] = set()
        # Snakemake reads the Snakefile again in each job on a cluster. It then plans and changes nothing.
        self.is_controller: bool = workflow.is_main_process
        try:
            self.controller = self.handed_over or Controller(_run_from_config(workflow, config))
            self.run = self.controller.run
            if self.is_controller and not self.handed_over:
                self.run.sweep(self.run.sweep_name)  # Bad input is refused now, in one line.
        except FleetveilError as error:
            _refuse(str(error))
        # The script that fills a conda environment links this very code into it.
        os.environ.update(FLEETVEIL_PACKAGE=str(PACKAGE), FLEETVEIL_ENVS=str(BUNDLED / "envs"))

    def sweep_file(self, name: str) -> str:
        """Return the path of a file of the sweep's report, such as `tables/overview.tex`."""
        return self.run.path(f"sweeps/{self.run.sweep_name}/{name}")

    def cell_files(self, name: str) -> list[str]:
        """Return the path of a file, such as `model.npz`, in each cell of the sweep."""
        return [self.run.path(f"{cell.folder}/{name}") for cell in self.run.plan.cells]

    def path(self, within_results: str) -> str:
        """Return the path of a file in the results folder."""
        return self.run.path(within_results)

    def check_that_each_stage_has_a_rule(self) -> None:
        """Refuse a stage without a rule. Snakemake would take the report that is there for the last word."""
        for name in all_stages().keys() - self.stages_with_rules:
            _refuse(
                f"The stage {name} has no rule. Add one in workflow/rules; docs/development.md shows how."
            )

    @cached_property
    def schedule(self) -> Schedule:
        """Return the schedule. The first input function asks for it, after the whole Snakefile is read."""
        schedule = Schedule(self.run, self.workflow)
        self.controller.attach(self.workflow, schedule)
        return schedule

    def command(self, module: str, *arguments: str) -> str:
        """Return the shell command that runs one of the package's modules.

        Rules get it from a function that takes `output`. Snakemake does not watch such a parameter for
        changes, so moving the Python environment starts no job.
        """
        in_conda = DeploymentMethod.CONDA in self.workflow.deployment_settings.deployment_method
        python = "python" if in_conda else sys.executable
        # With -P no file in the working folder can take the place of a library.
        return shlex.join([python, "-P", "-m", module, *arguments])


def _refuse(message: str) -> NoReturn:
    print(f"fleetveil: {message}", file=sys.stderr)
    raise SystemExit(2) from None


def _run_from_config(workflow: Any, config: Mapping[str, Any]) -> Run:
    # A Snakefile that includes ours may have keys of its own, but a cell's key would be ignored in silence.
    is_ours = Path(str(workflow.main_snakefile)).resolve() == BUNDLED / "Snakefile"
    for key in workflow.config_settings.config:
        if key not in _CONFIG_KEYS and (is_ours or key in known_keys()):
            raise InputError(
                f'--config {key} is not known. Config keys go in overrides="key=value ...". '
                + suggest(key, _CONFIG_KEYS)
            )
    results = Path(str(config.get("results", "results"))).expanduser()
    run = Run(results, str(config.get("sweep", "demo")), overrides.split(str(config.get("overrides") or "")))
    if not is_plain(run.path(".")):
        raise InputError(
            f"Snakemake reads braces and <> in results={results} as its own. Use `fleetveil run`."
        )
    return run
