"""Builds a module from its Python file, and predicts with a stored one.

A copy of this file travels with each such model in MLflow, so it must import nothing of fleetveil's.
"""

import json
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

_ALL_GROUPS = -1


@contextmanager
def definitions(file: Path) -> Iterator[Mapping[str, Any]]:
    """Run a Python file and yield its names. Within the block, it can import the files beside it."""
    folder = file.parent
    imported_before = set(sys.modules)
    sys.path.append(str(folder))  # It goes last, so that no file in it takes the place of a library.
    # Bytecode may be stale after an edit within one second, so none is left behind.
    wrote_no_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield runpy.run_path(str(file), run_name="task_model")
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode
        sys.path.remove(str(folder))
        # The next model's folder may have other files of the same names.
        for name in sys.modules.keys() - imported_before:
            package = folder / name.partition(".")[0]
            if package.with_suffix(".py").is_file() or package.is_dir():
                del sys.modules[name]


class StoredModules:
    """The last global model of each group, as the user's own module."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        self.modules = modules

    def predict(self, model_input: Any, params: Mapping[str, int] | None = None) -> np.ndarray:
        """Return each row's probabilities: those of the group in `params`, or else the groups' mean."""
        group = (params or {}).get("group", _ALL_GROUPS)
        if not _ALL_GROUPS <= group < len(self.modules):
            raise ValueError(f"There is no group {group}. Name one from 0 to {len(self.modules) - 1}.")
        rows = torch.tensor(np.asarray(model_input, np.float32))
        chosen = self.modules if group == _ALL_GROUPS else [self.modules[group]]
        with torch.no_grad():
            return torch.stack([module(rows).softmax(dim=1) for module in chosen]).mean(dim=0).numpy()

    def get_raw_model(self) -> nn.Module:
        """Return the first group's module, which MLflow's method of this name then hands to its caller."""
        return self.modules[0]


def _load_pyfunc(path: str) -> StoredModules:
    """Return the modules in a folder that `stored.py` wrote. MLflow calls this by its name."""
    folder = Path(path)
    description = json.loads((folder / "module.json").read_bytes())
    modules = []
    with definitions(folder / description["file"]) as names:
        for state_file in description["state_dicts"]:
            module = names[description["name"]](description["features"], description["classes"])
            module.load_state_dict(torch.load(folder / state_file, weights_only=True))
            modules.append(module.eval())
    return StoredModules(modules)
