"""The folder `module` of a finished training, with each group's `state_dict` and the code that reads it."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from fleetveil.files import write_json
from fleetveil.tasks.supervised.modules.source import Source

if TYPE_CHECKING:
    from torch import Tensor

FOLDER = "module"
DESCRIPTION = "module.json"


class Description(TypedDict):
    """The content of `module.json`. Its paths are relative to its folder."""

    file: str
    name: str
    features: int
    classes: int
    state_dicts: list[str]  # A file for each group.


def state_dict_file(group: int) -> str:
    """Return the name of a group's file. A fleet without groups is group 0."""
    return "state_dict.pt" if group == 0 else f"state_dict_{group}.pt"


def write(
    folder: Path, source: Source, features: int, classes: int, state_dicts: Sequence[dict[str, "Tensor"]]
) -> None:
    """Fill the folder, so that the model can be loaded after the user's files have changed."""
    import torch

    for file in source.files():
        copy = folder / "code" / file.relative_to(source.file.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    state_files = [state_dict_file(group) for group in range(len(state_dicts))]
    for name, state_dict in zip(state_files, state_dicts, strict=True):
        torch.save(state_dict, folder / name)
    description = Description(
        file=f"code/{source.file.name}",
        name=source.name,
        features=features,
        classes=classes,
        state_dicts=state_files,
    )
    write_json(folder / DESCRIPTION, description)
