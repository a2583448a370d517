"""Recomputes one cell. Each artifact is replaced only once its new copy is whole."""

import subprocess
import sys

import yaml

from fleetveil.errors import InputError, RunError, suggest
from fleetveil.experiment import keys, publish
from fleetveil.experiment.plan import Plan, PlannedCell, check_tools
from fleetveil.experiment.schema import Config
from fleetveil.experiment.store import Store


def rerun(store: Store, name: str) -> None:
    plans = [Plan.load(path) for path in sorted(store.root.glob("sweeps/*/plan.json"))]
    configs = {cell.name: cell.config for plan in plans for cell in plan.cells}
    finished = {path.parent.name: path for path in store.root.glob("cells/*/config.yaml")}
    name = _resolve(name, {*configs, *finished}, store)
    target = _plan_alone(configs.get(name) or yaml.safe_load(finished[name].read_bytes()))
    if target.cells[0].name != name:
        raise InputError(
            f"{name} was made by other code or from another map file; today its config gives "
            f"{target.cells[0].name}. Run its sweep again instead."
        )
    # Cells with another attack or δ share this one's training, and others attack with it as a shadow run.
    train = target.cells[0].folders["train"]
    others = [other for other in finished if other != name and train in _trainings_read(store, other)]
    affected = [target, *(_plan_alone(yaml.safe_load(finished[other].read_bytes())) for other in others)]
    jobs, changed = {}, {train}
    for plan in affected:
        for step in plan.steps.values():
            if step.folder == train or changed.intersection(step.needs.values()):
                changed.add(step.folder)
            if step.folder in changed or not store.is_finished(step.folder):
                jobs[step.folder] = plan, step
    check_tools([step for _, step in jobs.values()])
    plan_file = store.root / "plans" / "rerun.json"
    with store.running():
        for plan, step in jobs.values():
            plan.save(plan_file)
            store.log(step).parent.mkdir(parents=True, exist_ok=True)
            with store.log(step).open("w") as log:
                command = [
                    sys.executable,
                    "-m",
                    "fleetveil.experiment.job",
                    plan_file,
                    step.folder,
                    "--again",
                ]
                if subprocess.run(list(map(str, command)), cwd=store.root, stderr=log).returncode:
                    raise RunError(f"{name} was not recomputed, and stays as it was. See {store.log(step)}.")
        for plan in plans:
            if any(train in cell.folders.values() for cell in plan.cells):
                publish.write_report(plan, store)
        publish.export_to_mlflow(store)
    print(f"Recomputed {', '.join([name, *others])}.")


def _resolve(name: str, known: set[str], store: Store) -> str:
    """A cell's name, its folder, or a part of its name that no other cell has."""
    name = name.rstrip("/").rpartition("/")[2]
    matches = [name] if name in known else sorted(other for other in known if name in other)
    if len(matches) > 1:
        raise InputError(f"{name} fits {len(matches)} cells. Name one of them: {', '.join(matches[:10])}.")
    if not matches:
        hint = suggest(name, known) if known else "Name the folder with --results."
        raise InputError(f"{store.root} has no cell {name}. {hint}")
    return matches[0]


def _trainings_read(store: Store, cell: str) -> list[str]:
    needs = store.manifest(f"cells/{cell}")["needs"]
    attacked = "attack" in needs and store.is_finished(needs["attack"])
    return [needs["train"], *(store.manifest(needs["attack"])["needs"].values() if attacked else ())]


def _plan_alone(values: dict[str, object]) -> Plan:
    config = Config.parse(values)
    config.scenario.check()
    steps = keys.steps(config)
    cell = PlannedCell(config.dump(), {}, {role: step.folder for role, step in steps.items()})
    return Plan("rerun", "", [], [cell], {step.folder: step for step in steps.values()})
