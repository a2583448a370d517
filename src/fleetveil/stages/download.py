"""Downloads a task's published data set."""

from dataclasses import dataclass
from pathlib import Path

from fleetveil.config.schema import Config
from fleetveil.registry import KeyValues
from fleetveil.stages.inputs import AnyTask, Artifact, Inputs
from fleetveil.stages.stage import CellPlanner, Cost, Stage, register


@dataclass(frozen=True)
class DownloadInputs(Inputs):
    task: AnyTask

    def key(self) -> KeyValues:
        """Return the task's own statement of what it fetches, so that its other settings share a download."""
        return self.task.download_key() or {}


@register
class Download(Stage[DownloadInputs]):
    name = "download"
    inputs = DownloadInputs
    announcement = "Downloading the data."

    def plan(self, cell: CellPlanner) -> Artifact[DownloadInputs] | None:
        task = cell.config.task
        if task.download_key() is None:
            return None
        return cell.add(self, task.name, DownloadInputs(task))

    def cost(self, config: Config) -> Cost:
        return Cost(seconds=60, memory_mb=700, disk_bytes=2e8)

    def run(self, inputs: DownloadInputs, folder: Path) -> None:
        inputs.task.download(folder)
