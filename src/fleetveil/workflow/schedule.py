"""Tells Snakemake which jobs must run, where it would go by the times and the presence of files.

- A copied folder has new times. So the inputs of a job that need not run are marked `ancient`.
- A damaged file is present. So a job that must run although it has outputs is added to the forced ones.
- Snakemake runs all jobs after one that runs, and so does this schedule. Such a job keeps an intact artifact.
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
    """Create it before it has forced any job, while Snakemake's forced files are only those of -f and -R."""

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
            needs = self._inputs_that_start(self._run.steps[folder])
            self._runs[folder] = self.staleness.has_work(folder) or any(self.runs(need) for need in needs)
        return self._runs[folder]

    def _inputs_that_start(self, step: Step) -> Iterable[str]:
        """Return the artifacts whose making starts a step's job.

        That is all its inputs, with one exception. Results from another machine need the radio compiled
        again, and the radio's program is in no other key. A finished step then leaves the program out of its
        inputs, so that no job starts for each cell. It cannot if Snakemake has a record of the step's
        inputs, because a changed list of inputs starts a job too.
        """
        keyed = [step.needs[role] for role in step.inputs.upstream_keys()]
        unkeyed = [need for need in step.needs.values() if need not in keyed]
        if any(self.staleness.has_work(need) for need in unkeyed) and self._has_record(step):
            return step.needs.values()
        return keyed

    def made_on_their_own(self, plan: Plan) -> list[str]:
        """Return the artifacts that must be made, and that finished steps have left out of their inputs."""
        finished = [step for step in plan.steps.values() if not self.runs(step.folder)]
        return sorted({need for step in finished for need in step.needs.values() if self.runs(need)})

    def schedule_step(self, step: Step, needs: Iterable[str], file: str) -> list[str]:
        """Force a step's job if that is needed, and return a file of each of these artifacts."""
        if self.runs(step.folder):
            self._force_if_present(f"{step.folder}/{MANIFEST}")
            return [self._run.path(f"{need}/{file}") for need in needs]
        return [ancient(self._run.path(f"{need}/{file}")) for need in needs if not self.runs(need)]

    def view_runs(self, folders: Iterable[str], is_current: bool) -> bool:
        """Return whether a view of these artifacts must be built."""
        return not is_current or any(self.runs(folder) for folder in folders)

    def schedule_view(self, output: str, inputs: Iterable[str], runs: bool) -> list[str]:
        """Force the job that writes `output` if that is needed, and return its inputs."""
        if runs:
            self._force_if_present(output)
            return [self._run.path(path) for path in inputs]
        return [ancient(self._run.path(path)) for path in inputs]

    def _force_if_present(self, output: str) -> None:
        """Force a job, unless Snakemake will see for itself that nothing of its outputs' folder is there."""
        folder = (self._run.store.root / output).parent
        if folder.is_dir() and any(folder.iterdir()):
            self._workflow.dag.forcefiles.add(self._run.path(output))

    def _has_record(self, step: Step) -> bool:
        manifest = IOFile(self._run.path(f"{step.folder}/{MANIFEST}"))
        return self._workflow.persistence.input(manifest) is not None
