"""Planning a 1,000-cell sweep, and finding it up to date."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.workbench import Workbench, print_table
from fleetveil.engine.plan import Plan
from fleetveil.locations import BUNDLED
from fleetveil.engine.store import FORMAT, MANIFEST, Store
from fleetveil.experiment.workflow import Run
from fleetveil.files import write_json
from fleetveil.report import tracking

GRID = ["mechanism=ldp_fl,cpq_lambda", "mechanism.epsilon=0.3,0.5,1,2,5", "seed=range(100)", "attack=origin"]


def _seconds(expect: str, *command: str) -> str:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=BUNDLED, capture_output=True, text=True, check=True
    )
    assert expect in done.stdout + done.stderr, done.stdout + done.stderr
    return f"{time.perf_counter() - started:.1f} s"


def thousand_cells(_: Workbench) -> None:
    with tempfile.TemporaryDirectory() as results:
        ours = ["fleetveil", "run", "cell", *GRID, "--results", results]
        snakemake = ["snakemake", "--cores", "2", "--config", "sweep=cell", f"overrides={' '.join(GRID)}"]
        snakemake.append(f"results={results}")
        row = {
            "`fleetveil run --dry-run`": _seconds("1000 of 1000 cells", *ours, "--dry-run"),
            "`snakemake --dry-run`": _seconds("assemble_cell", *snakemake, "--dry-run"),
        }
        # Whether a sweep is up to date depends only on which files exist and their sizes, so empty ones
        # stand in.
        run = Run(Plan.make("cell", GRID), Store(Path(results)))
        files = dict.fromkeys("abcdefg", 0)  # As many as a cell has.
        for folder in run.plan.steps:
            write_json(Path(results, folder, MANIFEST), {"format": FORMAT, "files": files})
        outputs = [run.report, run.summary, run.reported, run.exported]
        for path in [*(f"{folder}/{name}" for folder in run.plan.steps for name in files), *outputs]:
            Path(results, path).parent.mkdir(parents=True, exist_ok=True)
            Path(results, path).touch()
        tracking.export(Path(results), {})
        row["`fleetveil run`, up to date"] = _seconds("nothing to do", *ours)
        row["`snakemake`, up to date"] = _seconds("Nothing to be done", *snakemake)
    print_table([row])
