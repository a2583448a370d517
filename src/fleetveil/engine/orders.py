"""An order is all that a job is given: one step's inputs, in a file of its own.

So a job neither composes a config nor reads the plan, and its start takes as long in a sweep of any size.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from fleetveil.config import plugins
from fleetveil.engine.store import Store, stage_of
from fleetveil.stages.inputs import Inputs
from fleetveil.stages.stage import Cost, Step, all_stages


@dataclass(frozen=True)
class Order:
    folder: str
    inputs: dict[str, Any]  # As JSON holds them.
    plugin_files: list[str]
    forced: bool  # Make the artifact even if it is whole.
    # A job on a cluster reads the Snakefile again, and takes these from here.
    needs: dict[str, str]
    cost: Cost

    @classmethod
    def for_step(cls, step: Step, plugin_files: Sequence[str] = (), forced: bool = False) -> "Order":
        uses_plugin = any(component.source for _, component in step.config.components())
        inputs = _adapter(step.stage.name).dump_python(step.inputs, mode="json")
        return cls(
            step.folder, inputs, list(plugin_files) if uses_plugin else [], forced, step.needs, step.cost
        )

    @classmethod
    def read(cls, store: Store, folder: str) -> "Order | None":
        """Return the order for an artifact, or None if there is none."""
        try:
            stored = json.loads(store.order(folder).read_bytes())
        except FileNotFoundError:
            return None
        stored["cost"] = Cost(**stored["cost"])
        return cls(**stored)

    def write(self, store: Store) -> None:
        # Every run writes its orders anew, so they are not flushed to the disk, which is slow for thousands.
        path = store.order(self.folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(vars(self) | {"cost": asdict(self.cost)}))
        draft.replace(path)

    def typed_inputs(self) -> Inputs:
        """Load the plug-ins that the inputs may name, and return the inputs as their stage's type."""
        plugins.load([Path(file) for file in self.plugin_files])
        return _adapter(stage_of(self.folder)).validate_python(self.inputs)


@cache
def _adapter(stage: str) -> TypeAdapter[Inputs]:
    return TypeAdapter(all_stages()[stage].inputs)
