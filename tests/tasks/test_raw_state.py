"""CPQ's state as its eq. 21 writes it."""

import numpy as np
import pytest

from fleetveil.engine.plan import Plan
from fleetveil.errors import InputError
from fleetveil.tasks.routing import Routing


class CountsAndSpeeds:
    def counts_and_speeds(self):
        return np.concatenate([np.full(30, 4), np.full(30, 12.5)])


def test_the_raw_state_holds_vehicles_speeds_and_metres(paper):
    roads = paper.roads
    observer = Routing(state="raw").observer(roads, paper.destination)
    state = observer.state(roads.edges.index("E6"), CountsAndSpeeds())
    assert state[:60].tolist() == [4] * 30 + [12.5] * 30
    assert state[60:90].sum() == pytest.approx(5374, abs=1)
    # E6 starts at the junction J2, and the destination ends at J12. A lane begins outside the junction.
    assert state[90:] == pytest.approx([200, 200, 723, 100], abs=25)


def test_the_preset_scales_nothing_and_masks_no_target():
    task = Plan.make("cell", ["+experiment=cpq_as_written"]).cells[0].config["task"]
    assert (task["state"], task["reward_scale_s"], task["mask_target"]) == ("raw", 1, False)


@pytest.mark.parametrize(
    ("override", "fix"),
    [("task.observation=turns", "needs observation=map"), ("task.position_scale=3", "position_scale")],
)
def test_a_key_that_the_raw_state_would_ignore_is_refused(override, fix):
    with pytest.raises(InputError, match=fix):
        Plan.make("cell", ["task.state=raw", override])
