"""Recomputes one cell. Each artifact is replaced only once its new copy is whole."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from fleetveil.errors import InputError, RunError, suggest
from fleetveil.experiment import plugins, publish, supervisor
from fleetveil.experiment.keys import Step
from fleetveil.experiment.plan import Plan, PlannedCell, check_tools
from fleetveil.experiment.schema import Config
from fleetveil.experiment.store import Store


def find_cell(store: Store, name: str) -> Plan:
    """A plan of the one cell with this name, or with this as a unique part of its name."""
    plans = publish.store_plans(store)
    known = {cell.name: plan for plan in plans for cell in plan.cells}
    name = resolve_name(
        name, {*known, *(path.parent.name for path in store.root.glob("cells/*/config.yaml"))}, store
    )
    files = [
        file for plan in ([known[name]] if name in known else plans) for file in plan.plugins.get("files", ())
    ]
    if missing := [file for file in files if not Path(file).is_file()]:
        raise InputError(
            f"{missing[0]} has moved. Run the sweep once from its new place, which trains nothing again."
        )
    plugins.load([Path(file) for file in dict.fromkeys(files)])
    planned = [cell.config for cell in known[name].cells if cell.name == name] if name in known else []
    alone = _plan_alone(planned[0] if planned else _stored_config(store, name))
    if alone.cells[0].name != name:
        raise InputError(
            f"{name} was made by other code or from other files; today its config gives "
            f"{alone.cells[0].name}. Run its sweep again instead."
        )
    return alone


def _stored_config(store: Store, name: str) -> dict[str, object]:
    return dict(yaml.safe_load((store.root / "cells" / name / "config.yaml").read_bytes()))


def rerun(store: Store, name: str) -> None:
    target = find_cell(store, name)
    name = target.cells[0].name
    finished = [path.name for path in store.root.glob("cells/*") if store.is_finished(f"cells/{path.name}")]
    # Cells with another attack or δ share this one's training, and others attack with it as a shadow run.
    train = target.cells[0].folders["train"]
    others = [other for other in finished if other != name and train in _trainings_read(store, other)]
    affected = [target]
    for other in others:
        with suppress(InputError):  # It was made by code that has since been edited, and stays as it is.
            affected.append(find_cell(store, other))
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
        supervisor.become_controller()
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
        publish.rewrite_reports(store, train)
        publish.export_to_mlflow(store)
    print(f"Recomputed {', '.join(plan.cells[0].name for plan in affected)}.")


def resolve_name(name: str, known: set[str], store: Store) -> str:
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
    if config.driven:
        config.scenario.check()
    steps: dict[str, Step] = {}
    cell = PlannedCell.of(config, [], steps)
    return Plan("rerun", "", [], [cell], steps, plugins=plugins.loaded())
