"""What the Snakefile asks of the package.

A key covers all that can change an artifact, so one that exists is up to date. Snakemake is therefore
shown only the steps that are missing, and neither a file's age nor an edited rule can discard work.
A rule's output is an empty stamp and not the artifact, since Snakemake deletes outputs before a job.
A job on a cluster reads the Snakefile again, and then only looks: the results folder is the controller's.
"""

import gc
import inspect
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from logging import LogRecord
from pathlib import Path
from typing import Any

from fleetveil.errors import FleetveilError, InputError, suggest
from fleetveil.experiment import costs, estimate, publish, supervisor
from fleetveil.experiment.plan import Plan, check_tools
from fleetveil.experiment.status import ERROR, status
from fleetveil.experiment.store import Store
from fleetveil.files import digest

_CONFIG_KEYS = ("sweep", "overrides", "results", "trials", "plan")
_STANDALONE = {"benchmark_signatures", "psa_figures"}  # Targets that run no cell.
_PLAN = "FLEETVEIL_PLAN"  # The stored plan's full path. Cluster jobs inherit the controller's environment.
_SHORT = {"account", "attack", "audit", "calibration"}


class Run:
    """One run of a sweep. Paths are relative to the results folder, where the jobs run."""

    def __init__(self, plan: Plan, store: Store, on_node: bool = False) -> None:
        self.plan, self.store, self._on_node = plan, store, on_node
        # A cluster job is told its targets, so it need not read every manifest over the network.
        self.pending = {} if on_node else plan.to_run(store)
        key = digest([plan.dump(), publish.REVISION])
        self.plan_file = f"plans/{key}.json"
        self.report, self.summary = (f"sweeps/{plan.name}/{name}" for name in ("report.html", "summary.csv"))
        self.reported, self.exported = (
            f"sweeps/{plan.name}/.{name}-{key}" for name in ("reported", "exported")
        )
        self.job = shlex.join([sys.executable, "-m", "fleetveil.experiment.job", self.plan_file])
        self._held, self._sweeping = ExitStack(), True
        if on_node:
            return
        store.create()
        for folder in self.pending:
            (store.root / "stamps" / folder).unlink(missing_ok=True)
        if not publish.mlflow_is_current(store):
            (store.root / self.exported).unlink(missing_ok=True)

    @classmethod
    def from_snakemake(cls, config: Mapping[str, Any], on_node: bool = False) -> "Run":
        gc.set_threshold(100_000)  # A large sweep's jobs are many objects, and none is garbage.
        try:
            if on_node and _PLAN in os.environ:
                stored = Path(os.environ[_PLAN])
                return cls(Plan.load(stored), Store(stored.parents[1]), on_node)
            for key in config:
                if key not in _CONFIG_KEYS:
                    raise InputError(
                        f'--config {key} is not known. Config keys go in overrides="key=value ...". '
                        + suggest(key, _CONFIG_KEYS[:-1])
                    )
            if "plan" in config:  # From `fleetveil run`, which has made the plan already.
                return cls(Plan.load(Path(config["plan"])), Store(Path.cwd()), on_node)
            from fleetveil.experiment.sweep import split_overrides

            plan = Plan.make(
                str(config.get("sweep", "demo")), split_overrides(str(config.get("overrides") or ""))
            )
            return cls(plan, Store(Path(str(config.get("results", "results"))).absolute()), on_node)
        except FleetveilError as error:
            raise _exit(error) from None

    def is_up_to_date(self) -> bool:
        outputs = (self.report, self.summary, self.reported, self.exported)
        return not self.pending and all((self.store.root / output).exists() for output in outputs)

    def missing(self, *stages: str) -> list[str]:
        return [f"stamps/{folder}" for folder, step in self.pending.items() if step.stage in stages]

    def inputs(self, parent: str) -> Callable[[Any], list[str]]:
        """The input function of the rule that makes `parent/{name}`."""

        def manifests(wildcards: Any) -> list[str]:
            needs = self.plan.steps[f"{parent}/{wildcards.name}"].needs.values()
            return [f"stamps/{folder}" for folder in needs if self._waits_for(folder)]

        return _inspected(manifests)

    def _waits_for(self, folder: str) -> bool:
        return not self.store.is_finished(folder) if self._on_node else folder in self.pending

    def mem_mb(self, parent: str) -> Callable[[Any, int], int]:
        return _inspected(lambda wildcards, attempt: costs.request_mb(self._cost(parent, wildcards), attempt))

    def runtime(self, parent: str) -> Callable[[Any, int], int]:
        return _inspected(
            lambda wildcards, attempt: costs.request_minutes(self._cost(parent, wildcards), attempt)
        )

    def _cost(self, parent: str, wildcards: Any) -> Mapping[str, float]:
        return self.plan.steps[f"{parent}/{wildcards.name}"].cost

    def publishing_mem_mb(self, wildcards: Any, attempt: int) -> int:
        return costs.request_mb(costs.of_publishing(len(self.plan.cells)), attempt)

    def publishing_runtime(self, wildcards: Any, attempt: int) -> int:
        return costs.request_minutes(costs.of_publishing(len(self.plan.cells)), attempt)

    @cached_property
    def groups(self) -> dict[str, str]:
        """The steps that share a cluster job, by folder. The profile sets the size of a stage's batches.

        A group starts when all its inputs are there and fails as one. So a short step follows its own
        training, and is never batched while it waits for one, which may be slow or fail.
        On a node there are no groups, which makes a job run its steps one at a time.
        """
        groups = {}
        for folder, step in self.pending.items():
            if step.stage not in _SHORT or (self.store.work(step) / ERROR).exists():
                continue  # What failed in the last run goes alone, so that it stops no other again.
            awaited = [self.pending[need] for need in step.needs.values() if need in self.pending]
            trainings = [need for need in awaited if need.stage == "train"]
            if not trainings:
                groups[folder] = step.stage
            elif len(trainings) == 1:
                groups[folder] = groups[trainings[0].folder] = trainings[0].name
        return groups

    def check(self) -> None:
        check_tools(list(self.pending.values()))
        needed = sum(step.cost["bytes"] for step in self.pending.values() if not self.store.progress(step))
        if (free := shutil.disk_usage(self.store.root).free) < max(needed / 2, 1e6):
            raise InputError(
                f"This run needs about {estimate.size(needed)} in {self.store.root}, which has "
                f"{free / 1e6:.0f} MB free. Free some space, or name another folder with --results."
            )

    def start(self, cores: int, targets: Collection[str]) -> None:
        os.environ.pop(_PLAN, None)
        self._sweeping = not targets or not set(targets) <= _STANDALONE
        if not self._sweeping:
            return
        try:
            self.check()
            self._held.enter_context(self.store.running())
        except FleetveilError as error:
            raise _exit(error) from None
        supervisor.become_controller()
        self.plan.save(self.store.root / self.plan_file)
        os.environ[_PLAN] = str(self.store.root / self.plan_file)
        folder = self.store.sweep(self.plan.name)
        self.plan.save(folder / "plan.json")
        # The sweep's folder may hold the report of other overrides, which this run replaces.
        for stamp in [*folder.glob(".reported-*"), *folder.glob(".exported-*")]:
            if stamp.relative_to(self.store.root).as_posix() not in (self.reported, self.exported):
                stamp.unlink()
        for line in [*self.plan.notes, estimate.describe(self.plan, self.store, cores)]:
            print(line, flush=True)

    def succeed(self) -> None:
        if self._sweeping:
            print(f"Report: {self.store.root / self.report}", flush=True)

    def fail(self) -> None:
        """The cells that finished are published all the same, and the summary names the others."""
        with suppress(OSError):  # If the disk is full, the jobs have said so.
            self._publish_what_finished()
        if self._sweeping:
            print(
                "The run stopped early. Nothing finished is lost, and the same command goes on.",
                file=sys.stderr,
            )

    def _publish_what_finished(self) -> None:
        states = {cell.name: status(self.plan, self.store, cell) for cell in self.plan.cells}
        if any(now.state == "failed" for now in states.values()):
            publish.write_report(self.plan, self.store)
            publish.export_to_mlflow(self.store)
            for name, now in states.items():
                if now.state == "failed":
                    print(f"{name} failed. {now.detail}", file=sys.stderr)
            self.succeed()


def print_cluster_error(record: LogRecord) -> bool:
    """A filter for Snakemake's log. A job that Slurm refuses or ends cannot report that itself."""
    if reason := getattr(record, "rule_msg", None):
        print(reason.partition("sbatch call:")[0].strip(), file=sys.stderr)
    elif group := getattr(record, "groupid", None):  # Snakemake drops a group's reason.
        logs = getattr(record, "aux_logs", None)
        if logs is not None:
            hint = f"See {logs[0]}." if logs else "Check the account, the partition and their limits."
            print(f"The job for {group} {'failed' if logs else 'was not accepted'}. {hint}", file=sys.stderr)
    return True


def _inspected(function: Any) -> Any:
    """Snakemake asks for a function's signature again for each job, which this makes a look-up."""
    function.__signature__ = inspect.signature(function)
    return function


def _exit(error: FleetveilError) -> SystemExit:
    print(f"fleetveil: {error}", file=sys.stderr)
    return SystemExit(2)
