"""The part of a trip that is spent on the road, for a task that stores only the trip and the wait."""

from fleetveil.report.cell import CellResult, derives
from fleetveil.tasks.routing.metrics import TIME_ON_ROAD, with_time_on_road


@derives(TIME_ON_ROAD)
def time_on_road_s(cell: CellResult) -> float | None:
    return with_time_on_road(cell.measured).get(TIME_ON_ROAD.name)
