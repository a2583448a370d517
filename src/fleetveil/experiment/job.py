"""What a workflow rule runs: `python -m fleetveil.experiment.job PLAN TARGET`, in the results folder."""

import os

# One thread a cell: cells share the machine, and results must not depend on its size.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import contextlib
import errno
import gc
import sys
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fleetveil.errors import Crashed, FleetveilError
from fleetveil.experiment import plugins, publish, status, supervisor
from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.schema import Config
from fleetveil.experiment.stages import STAGES, Job
from fleetveil.experiment.store import Store
from fleetveil.files import locked, read_json, write_text

gc.set_threshold(100_000)  # A round makes many small objects and hardly any cycles.

_SLOW_STARTS = {
    "program": "Compiling the radio.",
    "download": "Downloading the data.",
    "data": "Preparing the data.",
    "scenario": "Building the scenario.",
    "contacts": "Tracing contacts on ns-3.",
}


def run_step(plan: Plan, store: Store, step: Step, cores: int = 1, again: bool = False) -> None:
    cell = plan.cell_with(step.folder)
    values = cell.config
    plugins.reload(plan.plugins, values)
    # A shadow run belongs to a cell with another seed.
    config, work = Config.parse(values | {"seed": step.reads.get("seed", values["seed"])}), store.work(step)
    with locked(store.lock(step)):
        if store.is_finished(step.folder) and not again:
            return
        (work / status.ERROR).unlink(missing_ok=True)
        facts: dict[str, object] = {}
        if step.stage in _SLOW_STARTS:
            print(_SLOW_STARTS[step.stage], flush=True)
        with store.building(step, values if step.stage == "cell" else step.reads, facts) as out:
            needs = {role: store.root / folder for role, folder in step.needs.items()}
            if "calibration" in needs:
                fields = read_json(needs["calibration"] / "calibration.json")
                config = replace(config, mechanism=config.mechanism.with_fields(fields))
                facts["calibration"] = fields
            progress = status.Progress(plan, store, step, config.federation.rounds, cores)
            STAGES[step.stage](
                Job(config, step.reads, needs, cell.blocks, out, work / "checkpoint.npz", progress, facts)
            )
    if step.stage == "cell":
        done = sum((store.root / other.folders["cell"]).exists() for other in plan.cells)
        print(f"{step.name}: done ({done} of {len(plan.cells)})", flush=True)


def _one_message(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk or its quota is full. Free some space, and the same command goes on."
    if isinstance(error, MemoryError):
        return "Memory ran out. Run fewer cells at once with --cores, or a smaller model."
    return str(error) if isinstance(error, FleetveilError) else f"{type(error).__name__}: {error}."


def _fail(plan: Plan, store: Store, target: str, message: str) -> int:
    what = target
    if step := plan.steps.get(target):
        what = f"{plan.cell_with(target).name}: {step.stage}"
        with contextlib.suppress(OSError):  # The disk may be what failed.
            write_text(store.work(step) / status.ERROR, message)
    print(f"{what} failed. {message}", flush=True)
    return 1


def _attempt(plan: Plan, store: Store, arguments: argparse.Namespace, last: bool) -> int:
    try:
        if arguments.target == "report":
            publish.write_report(plan, store)
        elif arguments.target == "mlflow":
            publish.export_to_mlflow(store)
        else:
            run_step(plan, store, plan.steps[arguments.target], arguments.cores, arguments.again)
    except Exception as error:
        with contextlib.suppress(OSError):
            traceback.print_exc()  # Standard error is the job's log.
        if isinstance(error, Crashed) and not last:
            return supervisor.TRY_AGAIN
        return _fail(plan, store, arguments.target, _one_message(error))
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("target", help="an artifact's folder, `report` or `mlflow`")
    parser.add_argument("--cores", type=int, default=1, help="of the whole run, for the time left")
    parser.add_argument("--again", action="store_true", help="replace a finished artifact")
    arguments = parser.parse_args()
    plan, store, target = Plan.load(arguments.plan), Store(Path.cwd()), arguments.target
    with contextlib.suppress(OSError):
        print(f"{datetime.now(UTC):%F %T} UTC: {target}", file=sys.stderr, flush=True)
    try:
        return supervisor.supervise(partial(_attempt, plan, store, arguments), target.rpartition("/")[2])
    except Crashed as error:
        return _fail(plan, store, target, str(error))
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
