"""The group files and presets in a user's `conf` folders."""

import re
from collections.abc import Sequence
from pathlib import Path

from fleetveil.config import yaml_text
from fleetveil.errors import InputError
from fleetveil.locations import BUNDLED


class UserFiles:
    """Hydra reads only UTF-8 without tabs, from files that end in `.yaml`. So it is given clean copies."""

    def __init__(self, folders: Sequence[Path], groups: Sequence[str]) -> None:
        """Take the groups' files from the `conf` in each folder. An earlier file hides a later one."""
        self._paths: dict[str, Path] = {}  # By GROUP/NAME.
        self.unread_primaries: list[Path] = []
        for conf in dict.fromkeys(folder.resolve() / "conf" for folder in folders):
            if conf == BUNDLED / "conf":
                continue
            for path in (path for group in groups for path in sorted((conf / group).rglob("*.y*ml"))):
                self._paths.setdefault(path.relative_to(conf).with_suffix("").as_posix(), path)
            self.unread_primaries += conf.glob("config.yaml")

    def names(self, group: str) -> set[str]:
        return {name.removeprefix(f"{group}/") for name in self._paths if name.startswith(f"{group}/")}

    def check_header(self, group: str, name: str) -> None:
        """Raise `InputError` if a preset of the user's lacks the header that lets it set any key."""
        path = self._paths.get(f"{group}/{name}")
        if path and not re.search(r"^#\s*@package\s+_global_", yaml_text.read(path), re.MULTILINE):
            raise InputError(f"{path} needs `# @package _global_` as its first line. Add that.")

    def copy_to(self, folder: Path) -> None:
        """Write a clean copy of each group file and preset, or raise `InputError` if one cannot be read."""
        for name, path in self._paths.items():
            copy = folder / f"{name}.yaml"
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(yaml_text.read(path), encoding="utf-8")
