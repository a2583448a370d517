"""Proves the privacy of a training run, for the uploads that its clients really began."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fleetveil.config.schema import Config
from fleetveil.files import read_json, write_json
from fleetveil.privacy import accounting
from fleetveil.privacy.protocol import Public
from fleetveil.registry import KeyValues
from fleetveil.stages import labels
from fleetveil.stages.calibrate import calibrated, calibration_facts
from fleetveil.stages.inputs import AnyMechanism, Artifact, Folder, Inputs, OutsideTheKey
from fleetveil.stages.stage import CellPlanner, Cost, Facts, Stage, register
from fleetveil.stages.train import Train, TrainInputs


@dataclass(frozen=True)
class AccountInputs(Inputs):
    mechanism: AnyMechanism
    train: Artifact[TrainInputs]
    calibration: Annotated[Folder | None, OutsideTheKey("The training's key covers it.")]

    def key(self) -> KeyValues:
        """Return a key with all that the accountant reads, which may be more than training does."""
        key: dict[str, Any] = {"mechanism": self.mechanism.accounting_key()}
        budget = self.mechanism.closed_form_budget
        rounds = self.train.inputs.federation.rounds
        if budget and accounting.may_need_closed_form(budget, rounds, key["mechanism"]["delta"]):
            key["closed_form"] = True  # An account that is stored without this may exceed its budget.
        return key


@register
class Account(Stage[AccountInputs]):
    name = "account"
    inputs = AccountInputs
    outputs = ("privacy.json",)
    is_brief = True

    def plan(self, cell: CellPlanner) -> Artifact[AccountInputs]:
        train = cell.required(Train)
        inputs = AccountInputs(cell.config.mechanism, train, train.inputs.calibration)
        return cell.add(self, labels.of_cell(cell.config), inputs)

    def cost(self, config: Config) -> Cost:
        return Cost(seconds=2, memory_mb=400)

    def run(self, inputs: AccountInputs, folder: Path) -> Facts:
        mechanism = calibrated(inputs.mechanism, inputs.calibration)
        training = read_json(inputs.train.path / "training.json")
        rounds = inputs.train.inputs.federation.rounds
        distinct_claims = {}
        for group, members in enumerate(training["groups"]):
            public = Public(group, tuple(members), training["parameters"], rounds)
            dishonest = len(set(members).intersection(training.get("outside_protocol", [])))
            claim = mechanism.claim_despite(public, dishonest) if dishonest else mechanism.claim(public)
            distinct_claims[repr(claim)] = claim
        uploads = training["most_uploads_begun"]
        accounts = [accounting.account(claim, rounds, uploads) for claim in distinct_claims.values()]
        facts = calibration_facts(inputs.calibration)
        write_json(folder / "privacy.json", {**accounting.worst(accounts), "calibration": {}, **facts})
        return facts
