"""Commands that must write to a results folder that is read-only."""

import os
import shutil
import subprocess
import sys

import pytest

# Root ignores permissions, so its command gives up that right.
WITHOUT_ROOTS_RIGHTS = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


@pytest.mark.slow
@pytest.mark.parametrize("words", ["run cell link=ideal", "release stored --round 1 --resolution 1", "ui"])
def test_the_folder_and_the_fix_are_named_in_one_line(tmp_path, words):
    command = [sys.executable, "-m", "fleetveil", *words.split()]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("Root needs setpriv to be refused by a folder.")
        command = [*WITHOUT_ROOTS_RIGHTS, *command]
    results = tmp_path / "results"
    (results / "cells" / "stored").mkdir(parents=True)
    (results / "cells" / "stored" / "config.yaml").touch()
    (results / "cells" / "stored" / "manifest.json").write_text("{}")
    (results / "locks").mkdir()
    results.chmod(0o555)
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    results.chmod(0o755)
    assert done.returncode == 2
    [line] = done.stderr.splitlines()
    assert f"Results cannot go in {results}: Permission denied. Name another folder" in line
