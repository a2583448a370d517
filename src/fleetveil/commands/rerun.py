"""`fleetveil rerun`: has Snakemake make one cell's training again, and all that reads it."""

from contextlib import suppress
from typing import TYPE_CHECKING

from fleetveil.commands import options
from fleetveil.errors import InputError, RunError

if TYPE_CHECKING:
    from fleetveil.engine.store import Store


def rerun(
    cell: options.CellName,
    results: options.Results = options.DEFAULT_RESULTS,
    cores: options.Cores = "all",
    profile: options.Profile = None,
) -> None:
    """Recompute one cell and what depends on it, and nothing else."""
    from fleetveil.engine import replaced_cells
    from fleetveil.engine.manifest import MANIFEST
    from fleetveil.engine.store import name_of
    from fleetveil.engine.stored_cells import StoredCells
    from fleetveil.publish import mlflow_export, sweep_report
    from fleetveil.stages.train import Train
    from fleetveil.workflow.launch import launch
    from fleetveil.workflow.run import Run

    core_count = options.count_cores(cores)
    # This run plans no sweep. The name only heads its progress.
    run = Run(results.expanduser(), sweep="rerun")
    store = run.store
    stored = StoredCells(store)
    name = stored.full_name(cell)
    plans = [stored.plan_today(name)]
    target = plans[0].cells[0]
    if target.name != name:
        print(*replaced_cells.notes(plans[0], store), f"{target.name} takes the place of {name}.", sep="\n")
    training = target.folders[Train.name]
    # Cells with another attack or δ share this training, and others attack with it as a shadow run.
    for folder in store.finished_cells():
        if folder != target.folder and training in _made_from(store, folder):
            with suppress(InputError):  # It was made by code that has since been edited, and stays as it is.
                plans.append(stored.plan(name_of(folder)))
    for plan in plans:
        run.add_steps(plan)
    targets = [f"{folder}/{MANIFEST}" for plan in plans for folder in plan.leaf_artifacts()]
    if not launch(run, core_count, profile, targets, forced=[f"{training}/{MANIFEST}"]):
        raise RunError(f"{target.name} was not recomputed. What it had before is kept.")
    replaced_cells.put_in_stored_plans(store, name, target)
    sweep_report.rewrite_those_with(store, training)
    mlflow_export.export(store)
    print(f"Recomputed {', '.join(plan.cells[0].name for plan in plans)}.")


def _made_from(store: "Store", folder: str) -> set[str]:
    """Return the artifacts from which one was made, directly or through others, as the manifests say."""
    needs = set(store.manifest(folder)["needs"].values()) if store.is_finished(folder) else set()
    return needs.union(*(_made_from(store, need) for need in needs))
