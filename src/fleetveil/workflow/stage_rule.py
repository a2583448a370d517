"""The parts from which a stage's rule is written: its inputs, outputs, log, command and resources."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from snakemake.io import flag

from fleetveil.engine.manifest import MANIFEST
from fleetveil.engine.orders import Order
from fleetveil.errors import InputError
from fleetveil.stages.stage import Cost, all_stages
from fleetveil.workflow import cluster
from fleetveil.workflow.rule_context import RuleContext

InputFunction = Callable[[Any], list[str]]


class StageRule:
    """The parts of the rule that makes a stage's artifacts. Its one wildcard is `name`."""

    def __init__(self, context: RuleContext, stage: str) -> None:
        self._context = context
        self._run = context.run
        self._stage = all_stages()[stage]
        self._declared_roles: set[str] = set()
        self.log = self._run.path(f"logs/{stage}/{{name}}.log")
        self.resources: dict[str, Any] = {
            "mem_mb": _inspected(
                lambda wildcards, attempt: cluster.request_mb(self._cost(wildcards), attempt)
            ),
            "runtime": _inspected(
                lambda wildcards, attempt: cluster.request_minutes(self._cost(wildcards), attempt)
            ),
        }
        self.threads = _inspected(lambda wildcards: self._cost(wildcards).threads)
        self.gpus = _inspected(lambda wildcards: self._cost(wildcards).gpus or None)
        if self._stage.is_brief:
            self.resources["turns"] = 1  # See the Slurm profile.

    def input(self, role: str, file: str = MANIFEST) -> InputFunction:
        """Return a file of the artifact that one field of the stage's inputs names."""
        self._declared_roles.add(role)
        return _inspected(lambda wildcards: self._input_files(self._folder(wildcards), role, file))

    def no_input(self) -> InputFunction:
        """Return an input with no files. Like any input, it has the outputs checked for damage."""
        return self.input(role="")

    def output(self, file: str) -> Any:
        """Return one of the stage's files. Snakemake leaves it in place while the job runs or fails."""
        self._context.stages_with_rules.add(self._stage.name)
        return flag(self._run.path(f"{self._stage.parent}/{{name,[^/]+}}/{file}"), "update")

    def command(self, wildcards: Any, output: Any) -> str:
        """Return the job's command. `RuleContext.command` says why this takes `output`."""
        return self._context.command("fleetveil.engine.job", self._run.path("."), self._folder(wildcards))

    def group(self, wildcards: Any) -> str | None:
        """Return the name of the cluster job that the step shares with others."""
        if not (self._context.is_controller and self._context.workflow.non_local_exec):
            return None  # On a node, this makes a job run its steps one at a time.
        return self._context.controller.groups().get(self._folder(wildcards))

    def _folder(self, wildcards: Any) -> str:
        return f"{self._stage.parent}/{wildcards.name}"

    def _input_files(self, folder: str, role: str, file: str) -> list[str]:
        if not self._context.is_controller:
            order = Order.read(self._run.store, folder)
            return [
                self._run.path(f"{need}/{file}") for need in _with_role(order.needs if order else {}, role)
            ]
        schedule = self._context.schedule
        step = self._run.step(folder)
        if step is None:
            return []
        for needed in step.needs:
            if needed.partition(":")[0] not in self._declared_roles:
                raise InputError(
                    f"The rule of the stage {self._stage.name} lacks its input `{needed}`. Add that."
                )
        return schedule.schedule_step(step, _with_role(step.needs, role), file)

    def _cost(self, wildcards: Any) -> Cost:
        folder = self._folder(wildcards)
        known = self._run.steps.get(folder) or Order.read(self._run.store, folder)
        return known.cost if known else cluster.COST_OF_IDLE_JOB


def _with_role(needs: Mapping[str, str], role: str) -> list[str]:
    """Return the folders in one field of a stage's inputs, such as `shadow:1` and `shadow:2` in `shadow`."""
    return [folder for name, folder in needs.items() if name.partition(":")[0] == role]


def _inspected(function: Any) -> Any:
    """Store a function's signature on it. Snakemake would otherwise work that out again for each job."""
    function.__signature__ = inspect.signature(function)
    return function
