"""Follows docs/development.md in a copy of the project: a new stage, a new metric and a new link."""

import re
import shutil
import subprocess
import sys

import pytest

from fleetveil.locations import BUNDLED
from tests.workflow import small_study
from tests.workflow.commands import built, fleetveil, query, stages_rebuilt, summary

pytestmark = pytest.mark.slow
MANUAL = (BUNDLED / "docs" / "development.md").read_text()


def follow(project, heading):
    """Write each block of code under a heading to the last file that the text before it names."""
    section = MANUAL.partition(f"### {heading}\n")[2].partition("\n### ")[0]
    for path, code in re.findall(r"`((?:src|workflow)/\S+\.\w+)`.*?```\w+\n(.*?)```", section, re.DOTALL):
        with (project / path).open("a") as file:
            file.write(f"\n\n{code}" if file.tell() else code)


def test_each_recipe_passes_the_linters_and_appears_in_the_report(tmp_path):
    project = tmp_path / "project"
    for name in ("src", "workflow", "conf", "envs"):
        shutil.copytree(BUNDLED / name, project / name)
    for name in ("Snakefile", "pyproject.toml"):
        shutil.copy(BUNDLED / name, project)
    results = small_study.create(tmp_path / "study") / "results"
    environment = {"PYTHONPATH": str(project / "src")}
    run = ["run", "study.yaml", "mechanism=none", "link=lossy", "link.loss=0.5", "federation.rounds=20"]

    follow(project, "A link")
    fleetveil(results, *run, env=environment)
    [row] = summary(results, "study")
    assert row["link"] == "lossy" and 0.2 < float(row["uplink_delivery"]) < 0.8

    before = built(results)
    rules = project / "workflow/rules/cells.smk"
    without_the_rule = rules.read_text()
    follow(project, "A stage")
    with_the_rule = rules.read_text()
    rules.write_text(without_the_rule)
    assert "The stage model_size has no rule" in fleetveil(results, *run, env=environment, status=2)
    rules.write_text(with_the_rule)
    follow(project, "A metric")
    fleetveil(results, *run, env=environment)
    assert stages_rebuilt(before, results) == ["model_size"]
    [row] = summary(results, "study")
    # The task's model has 100 parameters, which approach 1.
    assert 9 < float(row["model_norm"]) < 13
    assert float(row["bytes_per_update"]) > float(row["uplink_bytes"])
    page = (results / "sweeps/study/report.html").read_text()
    assert all(words in page for words in ("lossy", "norm of the model", "bytes per delivered update"))
    assert query(results, "select count(*) from metrics where key = 'model_norm'") == [(1,)]
    for linter in (["check"], ["format", "--check"]):
        subprocess.run([sys.executable, "-m", "ruff", *linter, "src"], cwd=project, check=True)
