"""The figures of the validation page's two disputes, for CPQ's raw learner and for our scaled one."""

from doc_tables.markdown import table
from doc_tables.summaries import Cells, relative_difference, summary

_LEARNERS = {"raw": "Raw", "scaled": "Scaled"}
_MECHANISMS = ("ldp_fl", "cpq")
# Each attacker's column in the summary, its name on the page, and what CPQ reports for the two mechanisms.
_ATTACKERS = [
    ("origin_accuracy", "CPQ's, with known origins", "12 and 13"),
    ("origin_shadow_accuracy", "CPQ's, with shadow runs", "22 and 30"),
    ("origin_known_matching_accuracy", "Matching, with known origins", ""),
    ("origin_shadow_matching_accuracy", "Matching, with shadow runs", ""),
    ("origin_template_accuracy", "Templates", ""),
    ("origin_shuffled_accuracy", "The control of CPQ's attacker with known origins", ""),
]


def regions() -> dict[str, str]:
    return {"origins": _origins(), "trips": _trips()}


def _on_the_ideal_link(state: str) -> Cells:
    return summary("dispute_origin").where({"task.state": state})


def _over_the_radio(state: str) -> Cells:
    cells = summary("dispute_radio").where({"task.state": state})
    first_seeds = summary("paper_v2i").rows if state == "scaled" else []
    return Cells(cells.description, [*first_seeds, *cells.rows])


def _origins() -> str:
    settings = [
        _on_the_ideal_link(state).where(mechanism=name) for state in _LEARNERS for name in _MECHANISMS
    ]
    rows = []
    for column, attacker, reported in _ATTACKERS:
        rows.append([attacker, reported, *(f"{cells.estimate(column).times(100):.0f}" for cells in settings)])
    header = [
        "attacker",
        "CPQ reports for LDP-FL and CPQ, %",
        "raw learner, LDP-FL, %",
        "raw learner, CPQ, %",
        "scaled learner, LDP-FL, %",
        "scaled learner, CPQ, %",
    ]
    return table(header, rows)


def _trips() -> str:
    rows = [
        _trips_row("Raw learner, ideal link, ε_p = 0.3", _on_the_ideal_link("raw")),
        _trips_row("Scaled learner, ideal link, ε_p = 0.3", _on_the_ideal_link("scaled")),
        _trips_row("Raw learner, over the radio, ε_p = 1", _over_the_radio("raw")),
        _trips_row("Scaled learner, over the radio, ε_p = 1", _over_the_radio("scaled")),
    ]
    header = [
        "set-up",
        "LDP-FL's mean trip, s",
        "CPQ's mean trip, s",
        "CPQ's trips are shorter by",
        "seeds in which they are shorter",
        "arrivals under LDP-FL and CPQ",
    ]
    return table(header, rows)


def _trips_row(name: str, cells: Cells) -> list[str]:
    independent, correlated = (cells.where(mechanism=mechanism) for mechanism in _MECHANISMS)
    times = [one.estimate("travel_time_s") for one in (independent, correlated)]
    saving = relative_difference(times[1], times[0]).times(-1)
    wins = sum(value > 0 for value in saving.values)
    return [
        name,
        *(f"{time:.0f}" for time in times),
        f"{saving:.1%}",
        f"{wins} of {len(saving.values)}",
        f"{independent.mean('arrival_rate'):.0%} and {correlated.mean('arrival_rate'):.0%}",
    ]
