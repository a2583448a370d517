"""Where Snakemake keeps its cache when the user's home cannot be written."""

import os
from pathlib import Path

import pytest

from fleetveil.workflow import launch
from fleetveil.workflow.run import Run


@pytest.mark.parametrize(("is_read_only", "cache"), [(True, "results/.cache"), (False, "home/.cache")])
def test_the_cache_moves_to_the_results_only_from_a_read_only_home(
    tmp_path, monkeypatch, is_read_only, cache
):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.chdir(tmp_path)
    if is_read_only:  # Root ignores a folder's permissions, so the system's answer is replaced.
        monkeypatch.setattr(os, "access", lambda path, mode, **options: Path(path) != home)
    caches_seen_by_snakemake = []

    def snakemake(arguments):
        caches_seen_by_snakemake.append(Path(os.environ["XDG_CACHE_HOME"] or home / ".cache"))

    monkeypatch.setattr(launch.cli, "main", snakemake)
    assert launch.launch(Run(tmp_path / "results", "cell"), cores=1, profile=None)
    assert caches_seen_by_snakemake == [tmp_path / cache]
