"""What a workflow rule runs: `python -m fleetveil.experiment.job PLAN TARGET`, in the results folder."""

import os

# One thread a cell: cells share the machine, and results must not depend on its size.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import sys
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fleetveil.errors import FleetveilError
from fleetveil.experiment import publish, status
from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan
from fleetveil.experiment.schema import Config
from fleetveil.experiment.stages import STAGES, Job
from fleetveil.experiment.store import Store
from fleetveil.files import locked, read_json, write_text

_SLOW_STARTS = {
    "program": "Compiling the radio.",
    "scenario": "Building the scenario.",
    "contacts": "Tracing contacts on ns-3.",
}


def run_step(plan: Plan, store: Store, step: Step, cores: int = 1, again: bool = False) -> None:
    values = plan.cell_with(step.folder).config
    # A shadow run belongs to a cell with another seed.
    config, work = Config.parse(values | {"seed": step.reads.get("seed", values["seed"])}), store.work(step)
    with locked(store.lock(step)):
        if store.is_finished(step.folder) and not again:
            return
        (work / status.ERROR).unlink(missing_ok=True)
        facts: dict[str, object] = {}
        if step.stage in _SLOW_STARTS:
            print(_SLOW_STARTS[step.stage], flush=True)
        try:
            with store.building(step, values if step.stage == "cell" else step.reads, facts) as out:
                needs = {role: store.root / folder for role, folder in step.needs.items()}
                if "calibration" in needs:
                    fields = read_json(needs["calibration"] / "calibration.json")
                    config = replace(config, mechanism=config.mechanism.with_fields(fields))
                    facts["calibration"] = fields
                progress = status.Progress(plan, store, step, config.federation.rounds, cores)
                STAGES[step.stage](
                    Job(config, step.reads, needs, out, work / "checkpoint.npz", progress, facts)
                )
        except Exception as error:
            write_text(work / status.ERROR, _one_message(error))
            raise
    if step.stage == "cell":
        done = sum(store.is_finished(cell.folders["cell"]) for cell in plan.cells)
        print(f"{step.name}: done ({done} of {len(plan.cells)})", flush=True)


def _one_message(error: Exception) -> str:
    return str(error) if isinstance(error, FleetveilError) else f"{type(error).__name__}: {error}."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("target", help="an artifact's folder, `report` or `mlflow`")
    parser.add_argument("--cores", type=int, default=1, help="of the whole run, for the time left")
    parser.add_argument("--again", action="store_true", help="replace a finished artifact")
    arguments = parser.parse_args()
    plan, store, target = Plan.load(arguments.plan), Store(Path.cwd()), arguments.target
    print(f"{datetime.now(UTC):%F %T} UTC: {target}", file=sys.stderr)
    try:
        if target == "report":
            publish.write_report(plan, store)
        elif target == "mlflow":
            publish.export_to_mlflow(store)
        else:
            run_step(plan, store, plan.steps[target], arguments.cores, arguments.again)
    except Exception as error:
        traceback.print_exc()  # Standard error is the job's log.
        what = (
            f"{plan.cell_with(target).name}: {plan.steps[target].stage}" if target in plan.steps else target
        )
        print(f"{what} failed. {_one_message(error)}", flush=True)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
