"""The results folder. An artifact is finished when its folder, with the manifest, is moved into place."""

import json
import os
import platform
import resource
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

import fleetveil
from fleetveil.errors import InputError
from fleetveil.experiment.keys import Step
from fleetveil.files import content_digest, locked, read_json, write_json, write_text

FORMAT = 1  # Of everything in a results folder. A change needs a migration.
MANIFEST, PROGRESS = "manifest.json", "progress.json"
_LIBRARIES = (
    "cryptography",
    "flwr",
    "libsumo",
    "numba",
    "numpy",
    "pqcrypto",
    "scikit-learn",
    "snakemake",
    "torch",
)


def check_format(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    if stored.get("format") != FORMAT:
        raise InputError(
            f"{path} has format {stored.get('format')}, and this is {FORMAT}. Upgrade fleetveil."
        )
    return stored


@dataclass(frozen=True)
class Store:
    root: Path

    def is_finished(self, folder: str) -> bool:
        """An artifact with a file that is missing or cut short is not, so the next run makes it again."""
        path = self.root / folder / MANIFEST
        try:
            sizes = check_format(json.loads(path.read_bytes()), path)["files"]
            return all(os.stat(f"{path.parent}/{name}").st_size == size for name, size in sizes.items())  # noqa: PTH116
        except (OSError, ValueError, KeyError, AttributeError):
            return False

    def manifest(self, folder: str) -> dict[str, Any]:
        path = self.root / folder / MANIFEST
        return check_format(read_json(path), path)

    def sweep(self, name: str) -> Path:
        return self.root / "sweeps" / name

    def ledger(self, train: str) -> Path:
        """Of a training run's later releases. It is no artifact, so nothing recomputes or removes it."""
        return self.root / "ledgers" / f"{train.rpartition('/')[2]}.json"

    def work(self, step: Step) -> Path:
        """Checkpoints, progress and errors. It is no rule's output, so Snakemake never deletes it."""
        return self.root / "work" / step.stage / step.name

    def progress(self, step: Step) -> dict[str, float] | None:
        """Of training that has begun and not finished."""
        try:
            return dict(read_json(self.work(step) / PROGRESS))
        except (FileNotFoundError, InputError):
            return None

    def log(self, step: Step) -> Path:
        return self.root / "logs" / step.stage / f"{step.name}.log"

    def lock(self, step: Step) -> Path:
        return self.root / "locks" / f"{step.stage}-{step.name}"

    def create(self) -> None:
        try:
            (self.root / "locks").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Results cannot go in {self.root}: {error.strerror}. Name another folder."
            ) from None

    def running(self) -> AbstractContextManager[None]:
        refusal = f"Another run is using {self.root}. Wait for it, or name another folder with --results."
        return locked(self.root / "locks" / "run", refusal)

    @contextmanager
    def building(self, step: Step, config: dict[str, Any], facts: dict[str, Any]) -> Iterator[Path]:
        """Yields a folder to fill. An older copy of the artifact stays until the new one is whole."""
        work, final = self.work(step), self.root / step.folder
        draft, old = work / "draft", work / "old"
        if not (work / "checkpoint.npz").exists():
            shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True, exist_ok=True)
        started = time.monotonic()
        yield draft
        write_text(draft / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        for unfinished in draft.rglob(".[0-9]*.*"):  # Of a write that a kill cut short.
            unfinished.unlink()
        files = {
            p.relative_to(draft).as_posix(): p.stat().st_size for p in sorted(draft.rglob("*")) if p.is_file()
        }
        files.pop(MANIFEST, None)
        # Not their sum: a child's peak starts from its parent's memory, which would then count twice.
        peak_kib = max(
            resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        used = {"wall_s": time.monotonic() - started, "peak_mb": round(peak_kib * 1024 / 1e6)}
        write_json(draft / MANIFEST, {**_provenance(step), **used, **facts, "files": files})
        (work / "checkpoint.npz").unlink(missing_ok=True)
        final.parent.mkdir(parents=True, exist_ok=True)
        if final.exists():
            shutil.rmtree(old, ignore_errors=True)
            final.rename(old)
        draft.rename(final)
        shutil.rmtree(work)


def _provenance(step: Step) -> dict[str, Any]:
    package = Path(fleetveil.__file__).parent
    sources = [path for path in package.rglob("*") if path.suffix in (".py", ".h", ".cc")]
    return {
        "format": FORMAT,
        "stage": step.stage,
        "needs": step.needs,
        "created": datetime.now(UTC).isoformat(),
        "code": content_digest(sources),
        "versions": {
            "fleetveil": fleetveil.__version__,
            "python": platform.python_version(),
            **{library: metadata.version(library) for library in _LIBRARIES},
        },
    }
