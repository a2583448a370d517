"""Where the module of `task.model` is defined."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fleetveil.errors import InputError
from fleetveil.files import content_digest
from fleetveil.local_imports import imported_beside

BUNDLED_MODELS = {"mlp": "Mlp", "cnn": "Cnn"}  # Their classes in `bundled.py`, by the value of `task.model`.
_BUNDLED_FILE = Path(__file__).with_name("bundled.py")


@dataclass(frozen=True)
class Source:
    """A Python file, and the name in it that builds the module as NAME(features, classes)."""

    file: Path
    name: str

    @classmethod
    def parse(cls, model: str) -> Self:
        """Return the source that a value of `task.model` names, or raise `ValueError`."""
        if model in BUNDLED_MODELS:
            return cls(_BUNDLED_FILE, BUNDLED_MODELS[model])
        file, _, name = model.rpartition(":")
        if not file.lower().endswith(".py") or not name.isidentifier():
            raise ValueError(f"it must be {', '.join(BUNDLED_MODELS)} or FILE.py:NAME, as in net.py:Net")
        return cls(Path(file), name)

    @property
    def is_bundled(self) -> bool:
        return self.file == _BUNDLED_FILE

    def files(self) -> set[Path]:
        """Return the file, and those beside it that it imports."""
        if not self.file.is_file():
            raise InputError(f"task.model: {self.file} does not exist. Name a Python file.")
        return {self.file, *imported_beside(self.file)}

    def code_digest(self) -> str | None:
        """Return a digest of the user's code, wherever it lies. A bundled module has none."""
        return None if self.is_bundled else content_digest(self.files())
