"""Finds the noise at which a mechanism meets a budget for a whole upload or run."""

from dataclasses import dataclass
from pathlib import Path

from fleetveil.config.schema import Config
from fleetveil.files import read_json, write_json
from fleetveil.privacy.protocol import Mechanism, Public
from fleetveil.stages import labels
from fleetveil.stages.inputs import AnyMechanism, Artifact, Folder, Inputs
from fleetveil.stages.stage import CellPlanner, Cost, Facts, Stage, register


@dataclass(frozen=True)
class CalibrationInputs(Inputs):
    mechanism: AnyMechanism
    clients: int
    parameters: int
    rounds: int


@register
class Calibrate(Stage[CalibrationInputs]):
    name = "calibration"
    inputs = CalibrationInputs
    outputs = ("calibration.json",)
    is_brief = True

    def plan(self, cell: CellPlanner) -> Artifact[CalibrationInputs] | None:
        config = cell.config
        if not config.mechanism.needs_calibration:
            return None
        inputs = CalibrationInputs(
            mechanism=config.mechanism,
            clients=config.federation.clients,
            parameters=config.smallest_group.parameters,
            rounds=config.federation.rounds,
        )
        return cell.add(self, labels.of_mechanism(config), inputs)

    def cost(self, config: Config) -> Cost:
        return Cost(seconds=5, memory_mb=400)

    def run(self, inputs: CalibrationInputs, folder: Path) -> None:
        # The whole fleet counts as one group, because its two most exposed clients may share a group.
        fleet = Public(0, tuple(range(inputs.clients)), inputs.parameters, inputs.rounds)
        write_json(folder / "calibration.json", inputs.mechanism.calibration(fleet))


def calibrated(mechanism: Mechanism, calibration: Folder | None) -> Mechanism:
    """Return the mechanism with the settings that its calibration found, if it has one."""
    if calibration is None:
        return mechanism
    return mechanism.with_fields(read_json(calibration.path / "calibration.json"))


def calibration_facts(calibration: Folder | None) -> Facts:
    """Return the calibrated settings as a manifest records them."""
    if calibration is None:
        return {}
    return {"calibration": read_json(calibration.path / "calibration.json")}
