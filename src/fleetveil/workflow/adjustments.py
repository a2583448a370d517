"""Changes to a running Snakemake for which it has no option. tests/workflow and tests/cluster cover each."""

from collections.abc import Callable
from logging import LogRecord
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from fleetveil.workflow import cluster
from fleetveil.workflow.run import Run

Handler = Callable[[], None]


def add_handlers(workflow: Any, on_start: Handler, on_success: Handler, on_error: Handler) -> None:
    """Call these before the Snakefile's own. Declared in a Snakefile, a user's would replace ours."""
    workflow.onstart(_both(on_start, workflow._onstart))
    workflow.onsuccess(_both(on_success, workflow._onsuccess))
    workflow.onerror(_both(on_error, workflow._onerror))


def adjust_for_running(workflow: Any, run: Run) -> None:
    _leave_our_outputs_alone(workflow.persistence, run)
    if workflow.non_local_exec:
        logger.addFilter(cluster.print_group_error)
        if workflow.executor_plugin.name == "slurm":
            from fleetveil.workflow import slurm

            slurm.mend(workflow.scheduler._executor)
    else:
        # The limiter starts another endless timer for each job, which in a long sweep takes a whole core.
        workflow.scheduler.job_rate_limiter = None


def _leave_our_outputs_alone(persistence: Any, run: Run) -> None:
    """Keep Snakemake from copying our outputs before a job, and from deleting them if it fails.

    Our jobs replace an output only when the new one is whole. And when one step of a cluster job fails,
    Snakemake would delete the outputs of the steps before it, such as hours of training.
    """
    back_up = persistence.backup_output
    restore = persistence.restore_output

    def back_up_others(path: Path) -> None:
        if not run.is_artifact_or_view(str(path)):
            back_up(path)

    def restore_others(path: Path) -> bool:
        """Return whether the output is in order. Snakemake deletes one that is not."""
        return run.is_artifact_or_view(str(path)) or restore(path)

    def is_not_about_ours(record: LogRecord) -> bool:
        message = str(record.msg)
        return not (message.startswith("Restored previous version of") and run.path("") in message)

    persistence.backup_output = back_up_others
    persistence.restore_output = restore_others
    logger.addFilter(is_not_about_ours)


def _both(ours: Handler, users: Callable[[str], None]) -> Callable[[str], None]:
    def handler(log_file: str) -> None:
        ours()
        users(log_file)

    return handler
