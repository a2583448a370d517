"""The metrics of the routing task."""

from collections.abc import Mapping
from dataclasses import replace

from fleetveil.metric import Metric
from fleetveil.tasks.metrics import VALIDATION_SCORE

TRAVEL_TIME = Metric(
    "travel_time_s",
    "travel time",
    unit="s",
    format="{:,.1f}",
    better="lower",
    shown_in=("overview", "trade_off", "paired", "learning", "bars"),
    column=11,
)
# It is shown wherever travel time is, which means little without it.
ARRIVAL_RATE = Metric(
    "arrival_rate", "arrived", format="{:.1%}", better="higher", shown_in=TRAVEL_TIME.shown_in, column=12
)

ENTRY_WAIT = Metric(
    "entry_wait_s", "wait to enter the road", "s", "{:,.1f}", better="lower", shown_in=("bars",)
)
TIME_ON_ROAD = Metric(
    "time_on_road_s",
    "time on the road",
    "s",
    "{:,.1f}",
    better="lower",
    shown_in=("bars", "utility"),
    note="Travel time is the wait to enter the road plus the time on the road.",
)


def _within_the_trip_limit(metric: Metric) -> Metric:
    return replace(metric, at_most_key="scenario.trip_limit_s")


ROUTING_METRICS: tuple[Metric, ...] = (
    _within_the_trip_limit(TRAVEL_TIME),
    ARRIVAL_RATE,
    _within_the_trip_limit(ENTRY_WAIT),
    _within_the_trip_limit(TIME_ON_ROAD),
    replace(
        VALIDATION_SCORE,
        note="The score is minus the last model's travel time, on scenarios kept from training and testing.",
    ),
    Metric("time_loss_s", "time loss", "s", "{:,.1f}", better="lower", shown_in=("bars",), column=55),
    Metric("waiting_time_s", "waiting", "s", "{:,.1f}", better="lower", shown_in=("bars",), column=56),
    Metric(
        "teleported",
        "teleported",
        format="{:,.1f}",
        better="lower",
        shown_in=(),
        note=(
            "Teleported and never inserted are counts of trips, over the three scenarios. "
            "Both count as failed."
        ),
        column=57,
        at_least=0,
    ),
    Metric(
        "never_inserted",
        "never inserted",
        format="{:,.1f}",
        better="lower",
        shown_in=(),
        column=58,
        at_least=0,
    ),
)


def with_time_on_road(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the metrics with the time on the road, if they have the travel time and the wait to enter."""
    if TRAVEL_TIME.name not in metrics or ENTRY_WAIT.name not in metrics:
        return dict(metrics)
    return {TIME_ON_ROAD.name: metrics[TRAVEL_TIME.name] - metrics[ENTRY_WAIT.name], **metrics}
