"""The metrics of the routing task."""

from fleetveil.metric import Metric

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

ROUTING_METRICS: tuple[Metric, ...] = (
    TRAVEL_TIME,
    ARRIVAL_RATE,
    Metric(
        "entry_wait_s",
        "wait to enter",
        "s",
        "{:,.1f}",
        better="lower",
        shown_in=("bars",),
        note="Travel time is the wait to enter the road plus the time on the road.",
    ),
    Metric("time_on_road_s", "time on the road", "s", "{:,.1f}", better="lower", shown_in=("bars",)),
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
    ),
    Metric("never_inserted", "never inserted", format="{:,.1f}", better="lower", shown_in=(), column=58),
)
