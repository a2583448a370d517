"""Tells Snakemake which jobs must run, where it would go by the times and the presence of files.

- A copied folder has new times. So the inputs of a job that need not run are marked `ancient`.
- A damaged file is present. So a job that must run although it has outputs is added to the forced ones.
- Snakemake runs all jobs after one that runs, and so does this schedule. Such a job keeps a whole artifact.
"""

from collections.abc import Iterable
from typing import Any

from snakemake.io import IOFile, ancient

from fleetveil.engine.inventory import Staleness
from fleetveil.engine.manifest import MANIFEST
from fleetveil.engine.plan import Plan
from fleetveil.stages.stage import Step
from fleetveil.workflow.run import Run


class Schedule:
    """Make it when Snakemake begins to build the DAG. What is forced at that time is the user's wish."""

    def __init__(self, run: Run, workflow: Any) -> None:
        self._run = run
        self._workflow = workflow
        dag = workflow.dag
        self._forced_folders = {run.folder_of(path) for path in dag.forcefiles}
        # The outputs of a stage's rule are PARENT/{name}/FILE.
        patterns = [str(path) for rule in dag.forcerules for path in rule.output]
        self._forced_parents = {pattern.partition("/{name")[0] for pattern in patterns}
        self.staleness = Staleness(run.inventory, run.steps, self._is_forced)
        self._runs: dict[str, bool] = {}

    def _is_forced(self, step: Step) -> bool:
        return (
            step.folder in self._forced_folders or self._run.path(step.stage.parent) in self._forced_parents
        )

    def runs(self, folder: str) -> bool:
        """Return whether Snakemake will start the job of a step."""
        if folder not in self._runs:
            awaited = self._awaited(self._run.steps[folder])
            self._runs[folder] = self.staleness.has_work(folder) or any(self.runs(need) for need in awaited)
        return self._runs[folder]

    def _awaited(self, step: Step) -> Iterable[str]:
        """Return the artifacts whose making starts a step's job.

        A results folder from another machine needs the radio compiled again, which is in no other key. That
        should start no job for each finished cell. But if Snakemake has a record of a job's inputs, it starts
        the job as soon as one of them is left out.
        """
        keyed = [step.needs[role] for role in step.inputs.upstream_keys()]
        has_other_work = any(
            self.staleness.has_work(need) for need in step.needs.values() if need not in keyed
        )
        if has_other_work and self._workflow.persistence.input(self._manifest_path(step.folder)) is not None:
            return step.needs.values()
        return keyed

    def unawaited(self, plan: Plan) -> list[str]:
        """Return the artifacts that must be made, and for which no job of the plan waits."""
        resting = [step for step in plan.steps.values() if not self.runs(step.folder)]
        return sorted({need for step in resting for need in step.needs.values() if self.runs(need)})

    def inputs_of_step(self, step: Step, needs: Iterable[str], file: str) -> list[str]:
        """Return one file of each of these artifacts, as inputs of a step's job."""
        if self.runs(step.folder):
            self._force_if_present(f"{step.folder}/{MANIFEST}")
            return [self._run.path(f"{need}/{file}") for need in needs]
        return [ancient(self._run.path(f"{need}/{file}")) for need in needs if not self.runs(need)]

    def view_runs(self, folders: Iterable[str], is_current: bool) -> bool:
        """Return whether a view of these artifacts must be built."""
        return not is_current or any(self.runs(folder) for folder in folders)

    def inputs_of_view(self, output: str, inputs: Iterable[str], runs: bool) -> list[str]:
        """Return the inputs of the job that writes `output`. All paths are relative to the results."""
        if runs:
            self._force_if_present(output)
            return [self._run.path(path) for path in inputs]
        return [ancient(self._run.path(path)) for path in inputs]

    def _force_if_present(self, output: str) -> None:
        """Force a job, unless Snakemake will see for itself that nothing of its outputs' folder is there."""
        folder = (self._run.store.root / output).parent
        if folder.is_dir() and any(folder.iterdir()):
            self._workflow.dag.forcefiles.add(self._run.path(output))

    def _manifest_path(self, folder: str) -> Any:
        return IOFile(self._run.path(f"{folder}/{MANIFEST}"))
