"""What format 1's release stored, and what was written for it, keeps working. Its code comes from git."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from fleetveil import results as api
from fleetveil.locations import BUNDLED
from tests.workflow.commands import (
    assert_one_run_a_cell,
    built,
    fleetveil,
    snakemake,
    stages_rebuilt,
    summary,
)

pytestmark = pytest.mark.slow

RELEASE = "2f2efb1"
# The lines of a cell's config.yaml whose keys the release did not have.
LATER_KEYS = re.compile(
    rb"  (weighting|leave_loops|root_of_detour|fleet_share|begin_s|end_s|state|poisoners|poisoning): [\w.]+\n"
    rb"|defence:\n(  .*\n)+"
)
LATER_METRICS = {"entry_wait_s", "time_on_road_s"}
COMMON = ["link=ideal", "federation.clients=5", "federation.rounds=2", "audit.trials=5000"]
ROUTING = ["task.episodes=1", "task.batch=4", "task.hidden=[16]", "scenario.trip_limit_s=150"]
SWEEP = {
    "plugins": ["my_mechanism.py", "mean.py", "largest.py"],
    "overrides": [*COMMON, "mechanism=carried", "attack=largest"],
    "grids": [
        [*ROUTING, "scenario.background_period_s=5"],
        ["task=mean", "mechanism.unit=run", "strategy=fedadam"],
    ],
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs the release's command in a folder."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=BUNDLED, capture_output=True)
    if archive.returncode:
        pytest.skip(f"The commit {RELEASE} is not in this copy's history.")
    source = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=source, check=True)

    def run(folder, *words):
        environment = os.environ | {"PYTHONPATH": str(source / "src")}
        command = [sys.executable, "-m", "fleetveil", *words]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run.source = source
    return run


@pytest.fixture(scope="module")
def stored(released, tmp_path_factory):
    """A study that the release made and ran, with the plug-ins of its own manual."""
    folder = tmp_path_factory.mktemp("stored")
    released(folder, "init", ".")
    manual = (released.source / "docs/plugins.md").read_text()
    for name, code in zip(
        ("mean.py", "largest.py"), re.findall(r"```python\n(.*?)```", manual, re.S), strict=True
    ):
        (folder / name).write_text(code)
    (folder / "study.yaml").write_text(json.dumps(SWEEP))
    released(folder, "run", "study.yaml")
    return folder


@pytest.fixture
def results(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "study") / "results"


def assert_rows_keep(today, released, where):
    """Assert that the rows have the release's columns in their order, and its values. More may follow."""
    for row, released_row in zip(today, released, strict=True):
        kept = [(head, value) for head, value in row.items() if head in released_row]
        assert kept == list(released_row.items()), where


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def assert_the_releases_columns_are_as_stored(results, stored):
    assert_rows_keep(summary(results, "study"), summary(stored / "results", "study"), "summary.csv")
    released_folder = stored / "results/sweeps/study"
    folder = results / "sweeps/study"
    for pattern in ("tables/*", "figures/*", "methods.*"):
        for path in released_folder.glob(pattern):
            assert (folder / path.relative_to(released_folder)).is_file(), path
    released_tables = sorted(released_folder.glob("tables/*.csv"))
    assert {"overview", "utility", "privacy", "attacks"} <= {path.stem for path in released_tables}
    for path in released_tables:
        assert_rows_keep(table(folder / "tables" / path.name), table(path), path.name)


def without_later_metrics(content):
    if not isinstance(content, dict):
        return content
    return {key: without_later_metrics(value) for key, value in content.items() if key not in LATER_METRICS}


def test_stored_results_open_whole_and_nothing_is_trained_again(released, stored, results):
    before = built(results)
    assert fleetveil(results, "cells") == released(stored, "cells")
    assert api.rounds("study", results)["round"].tolist() == [1, 2, 1, 2]
    config = ["--config", "sweep=study.yaml", "--snakefile", BUNDLED / "Snakefile"]
    jobs = re.findall(
        r"^(?:local)?rule (\w+):", snakemake(results.parent, "--dry-run", *config), re.MULTILINE
    )
    assert sorted(jobs) == ["all", *2 * ["audit_with_canaries"], "export_to_mlflow", "write_report"]
    fleetveil(results, "run", "study.yaml", "--cores", "2")
    assert stages_rebuilt(before, results) == ["canaries", "canaries"]
    assert_the_releases_columns_are_as_stored(results, stored)
    assert_one_run_a_cell(results)


def test_the_same_cells_made_today_have_the_releases_files(stored, results):
    shutil.rmtree(results)
    fleetveil(results, "run", "study.yaml")
    today = {path.name for path in built(results) if path.parent.name != "canaries"}
    assert today == {path.name for path in built(stored / "results")}
    for pattern in ("cells/*/*", "artifacts/*/*/config.yaml"):
        for path in (stored / "results").glob(pattern):
            today = (results / path.relative_to(stored / "results")).read_bytes()
            if path.name == "training.json":
                assert without_later_metrics(json.loads(today)) == json.loads(path.read_bytes()), path
            elif path.match("cells/*/config.yaml"):
                assert LATER_KEYS.sub(b"", today) == path.read_bytes(), path
            elif path.name not in ("manifest.json", "rounds.parquet"):  # These hold times.
                assert today == path.read_bytes(), path
    assert set(summary(results, "study")[0]) >= LATER_METRICS
    assert_the_releases_columns_are_as_stored(results, stored)


def test_a_stored_cell_can_be_rerun(stored, results):
    before = built(results)
    fleetveil(results, "rerun", "mean-carried")
    assert stages_rebuilt(before, results) == ["account", "attack", "canaries", "cells", "train"]
    assert_the_releases_columns_are_as_stored(results, stored)


@pytest.mark.parametrize(
    "words",
    [
        "account mechanism=gaussian,cpq_lambda --parameters 10 --rounds 3 --json",
        "cells study.yaml seed=3 --results elsewhere mechanism.epsilon=2",
        "--version",
    ],
)
def test_a_command_line_prints_what_it_printed(released, stored, words):
    command = [sys.executable, "-m", "fleetveil", *words.split()]
    today = subprocess.run(command, cwd=stored, capture_output=True, text=True)
    assert today.stdout == released(stored, *words.split()), today.stderr


def test_the_audit_prints_the_keys_and_values_that_it_printed(released, stored):
    words = ["audit", "study.yaml", "task=mean", "--parameters=10", "--json"]
    command = [sys.executable, "-m", "fleetveil", *words]
    today = json.loads(subprocess.run(command, cwd=stored, capture_output=True, check=True).stdout)
    for answer, released_answer in zip(today, json.loads(released(stored, *words)), strict=True):
        assert answer.items() >= released_answer.items()
