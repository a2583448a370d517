"""What the Snakefile asks of the package.

A key covers all that can change an artifact, so one that exists is up to date. Snakemake is therefore
shown only the steps that are missing, and neither a file's age nor an edited rule can discard work.
A rule's output is an empty stamp and not the artifact, since Snakemake deletes outputs before a job.
"""

import shlex
import shutil
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from fleetveil.errors import FleetveilError, InputError, suggest
from fleetveil.experiment import estimate, publish, supervisor
from fleetveil.experiment.plan import Plan, check_tools
from fleetveil.experiment.status import status
from fleetveil.experiment.store import Store
from fleetveil.files import digest

_CONFIG_KEYS = ("sweep", "overrides", "results", "trials", "plan")
_STANDALONE = {"benchmark_signatures", "psa_figures"}  # Targets that run no cell.


class Run:
    """One run of a sweep. Paths are relative to the results folder, where the jobs run."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.pending = plan.to_run(store)
        key = digest([plan.dump(), publish.REVISION])
        self.plan_file = f"plans/{key}.json"
        self.report, self.summary = (f"sweeps/{plan.name}/{name}" for name in ("report.html", "summary.csv"))
        self.reported, self.exported = (
            f"sweeps/{plan.name}/.{name}-{key}" for name in ("reported", "exported")
        )
        self.job = shlex.join([sys.executable, "-m", "fleetveil.experiment.job", self.plan_file])
        self._held, self._sweeping = ExitStack(), True
        store.create()
        for folder in self.pending:
            (store.root / "stamps" / folder).unlink(missing_ok=True)
        if not publish.mlflow_is_current(store):
            (store.root / self.exported).unlink(missing_ok=True)

    @classmethod
    def from_snakemake(cls, config: Mapping[str, Any]) -> "Run":
        try:
            for key in config:
                if key not in _CONFIG_KEYS:
                    raise InputError(
                        f'--config {key} is not known. Config keys go in overrides="key=value ...". '
                        + suggest(key, _CONFIG_KEYS[:-1])
                    )
            if "plan" in config:  # From `fleetveil run`, which has made the plan already.
                return cls(Plan.load(Path(config["plan"])), Store(Path.cwd()))
            from fleetveil.experiment.sweep import split_overrides

            plan = Plan.make(
                str(config.get("sweep", "demo")), split_overrides(str(config.get("overrides") or ""))
            )
            return cls(plan, Store(Path(str(config.get("results", "results"))).absolute()))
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
            return [f"stamps/{folder}" for folder in needs if folder in self.pending]

        return manifests

    def check(self) -> None:
        check_tools(list(self.pending.values()))
        needed = sum(step.cost["bytes"] for step in self.pending.values() if not self.store.progress(step))
        if (free := shutil.disk_usage(self.store.root).free) < max(needed / 2, 1e6):
            raise InputError(
                f"This run needs about {estimate.size(needed)} in {self.store.root}, which has "
                f"{free / 1e6:.0f} MB free. Free some space, or name another folder with --results."
            )

    def start(self, cores: int, targets: Collection[str]) -> None:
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


def _exit(error: FleetveilError) -> SystemExit:
    print(f"fleetveil: {error}", file=sys.stderr)
    return SystemExit(2)
