"""The calibration of a plug-in whose claim depends on the size of its group."""

import json

import pytest

from fleetveil.config import plugins
from fleetveil.engine.plan import Plan
from fleetveil.privacy import accounting
from fleetveil.privacy.protocol import Public
from fleetveil.stages.calibrate import Calibrate

PLUGIN = """
from fleetveil.privacy.events import Claim, RevealedBits
from fleetveil.privacy.mechanisms.ldp_fl import LdpFl
from fleetveil.privacy.protocol import MECHANISMS


@MECHANISMS.register
class Crowd(LdpFl):
    name = "crowd"
    power: float = 0.5

    def claim(self, public):
        epsilon = self.parameter_epsilon / len(public.members) ** self.power
        return Claim.independent(RevealedBits(epsilon, 0.0, public.parameters), self.delta, epsilon)
"""


@pytest.fixture
def calibration_inputs(tmp_path):
    """Plans a fleet of 20 in groups of 6 and 7."""
    (tmp_path / "crowd.py").write_text(PLUGIN)
    overrides = ["mechanism=crowd", "mechanism.unit=upload", "link=ideal", "attack=none", "task.hidden=[2]"]
    overrides += ["federation.clients=20", "federation.group_size=6"]
    (tmp_path / "study.yaml").write_text(json.dumps({"plugins": ["crowd.py"], "overrides": overrides}))

    def plan(*more):
        planned = Plan.make(str(tmp_path / "study.yaml"), more)
        return planned.steps[planned.cells[0].folders[Calibrate.name]].inputs

    yield plan
    plugins.load([])


def test_a_claim_that_weakens_in_small_groups_keeps_its_budget_in_the_smallest(calibration_inputs, tmp_path):
    inputs = calibration_inputs()
    Calibrate().run(inputs, tmp_path)
    mechanism = inputs.mechanism.with_fields(json.loads((tmp_path / "calibration.json").read_text()))
    claim = mechanism.claim(Public(0, tuple(range(6)), inputs.parameters, inputs.rounds))
    assert 0.99 < accounting.composed(claim, 1)[0] <= 1


def test_any_other_claim_is_calibrated_for_the_whole_fleet(calibration_inputs):
    assert calibration_inputs("mechanism.power=0").clients == 20
