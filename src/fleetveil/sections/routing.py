"""What the report says about the routing task, and the drivers that it sets the fleet against."""

from collections.abc import Iterator

from fleetveil.files import read_json
from fleetveil.report.general import TEST_DATA, UTILITY_TITLE
from fleetveil.report.results import BASELINES, Baseline, Series, SweepResult
from fleetveil.tasks.routing.metrics import TRAVEL_TIME


@BASELINES.add
def drivers_that_do_not_learn(series: Series) -> Iterator[Baseline]:
    if series.scenario_folder and TRAVEL_TIME.name in series.first.utility:
        stored = read_json(series.scenario_folder / "baselines.json")
        yield Baseline("free-flow fastest path", "--", stored["fastest_path"])
        yield Baseline("SUMO's rerouting", ":", stored["sumo_rerouting"])


def _routes(sweep: SweepResult) -> bool:
    return sweep.evaluates(TRAVEL_TIME) and any("city" not in one.first.folders for one in sweep.series)


@TEST_DATA.add
def fixed_scenarios(sweep: SweepResult) -> Iterator[str]:
    if _routes(sweep):
        yield "three fixed scenarios, in which a failed trip is charged the whole trip limit"


@UTILITY_TITLE.add
def traffic(sweep: SweepResult) -> Iterator[str]:
    if _routes(sweep):
        yield "Traffic"
