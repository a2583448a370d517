"""What differs on a cluster: what a job asks for, which steps share a job, and how a refusal is shown."""

import math
import sys
from collections.abc import Mapping
from logging import LogRecord

from fleetveil.engine.store import Store
from fleetveil.stages.stage import Cost, Step

COST_OF_IDLE_JOB = Cost(seconds=1, memory_mb=100)  # Of a job that finds its artifact whole.
# A cluster job also starts Snakemake twice, on a node that may be slower, from a shared disk.
_MEMORY_MARGIN = 1.25
_LAUNCH_MB = 500
_TIME_MARGIN = 3.0
_LAUNCH_S = 120


def request_mb(cost: Cost, attempt: int) -> int:
    """Return the memory to ask for, which grows with each attempt."""
    return math.ceil(_MEMORY_MARGIN * cost.memory_mb + _LAUNCH_MB) * attempt


def request_minutes(cost: Cost, attempt: int) -> int:
    """Return the time to ask for, which doubles with each attempt."""
    first_attempt = math.ceil((_TIME_MARGIN * cost.seconds + _LAUNCH_S) / 60)
    return int(first_attempt * 2 ** (attempt - 1))


def groups(pending: Mapping[str, Step], store: Store) -> dict[str, str]:
    """Return the name of the job of each step that shares one, by the step's folder.

    A group starts when all its inputs are there, and fails as one. So a brief step follows the one long
    step that it waits for. Brief steps that wait for none form batches, whose size the profile sets.
    """
    names = {}
    for folder, step in pending.items():
        # What failed in the last run goes alone, so that it stops no other step again.
        if not step.stage.is_brief or store.error(folder).exists():
            continue
        awaited = [pending[need] for need in step.needs.values() if need in pending]
        long_steps = [need for need in awaited if need.stage.has_rounds]
        if not long_steps:
            names[folder] = step.stage.name
        elif len(long_steps) == 1:
            names[folder] = long_steps[0].name
            names[long_steps[0].folder] = long_steps[0].name
    return names


def print_group_error(record: LogRecord) -> bool:
    """Say why a group's job failed, which Snakemake leaves out. This log filter drops nothing."""
    group = getattr(record, "groupid", None)
    logs = getattr(record, "aux_logs", None)
    if group is None or logs is None:
        return True
    if logs:
        print(f"The job for {group} failed. See {logs[0]}.", file=sys.stderr)
    else:
        hint = "Check the account, the partition and their limits."
        print(f"The job for {group} was not accepted. {hint}", file=sys.stderr)
    return True
