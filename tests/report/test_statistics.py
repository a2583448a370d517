import math

import numpy as np
import pytest
from scipy import stats

from fleetveil.report import figures, tables
from fleetveil.report.results import CellResult, SweepResult
from fleetveil.report.statistics import cluster_bootstrap, differences, half_width


def cell(mechanism, epsilon, seed, travel_time_s):
    config = {"seed": seed, "mechanism": {"name": mechanism, "epsilon": epsilon}, "link": {"name": "ideal"}}
    made = CellResult(
        "", "done", "", config, {"mechanism": mechanism, "mechanism.epsilon": epsilon}, {"cell": None}
    )
    made.metrics = {"travel_time_s": travel_time_s, "updates_per_round": 50.0}
    return made


def test_the_interval_is_students():
    values = [140.0, 151.0, 138.0]
    assert half_width(values) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval().high - np.mean(values)
    )
    assert math.isnan(half_width([1.0]))


def test_differences_pair_by_seed_within_a_setting():
    cells = [cell("none", None, seed, 100.0 * seed) for seed in (0, 1, 2)]
    cells += [
        cell(name, e, seed, 100.0 * seed + gap)
        for name, gap in [("a", 5), ("b", 3)]
        for e in (1, 2)
        for seed in (2, 1)
    ]
    series = SweepResult("", "", [], cells).series
    found = {(d.one.label, d.other.label): d.values("travel_time_s").tolist() for d in differences(series)}
    assert len(found) == 6
    assert (found["a ε=2", "none"], found["b ε=1", "a ε=1"]) == ([5, 5], [-2, -2])
    assert ["b ε=1 − a ε=1", "ideal", "2", "−2.0 ± 0.0", "+0.0"] in tables.paired(series).rows


def test_the_bootstrap_sees_differences_between_seeds_and_between_vehicles():
    assert cluster_bootstrap([[0.0] * 50, [1.0] * 50]) == (0, 1)
    assert cluster_bootstrap([[0.0, 1.0] * 50]) == pytest.approx((0.4, 0.6), abs=0.015)


def test_one_mechanisms_settings_are_each_set_against_the_first():
    cells = [cell("a", epsilon, seed, 100.0 * seed + epsilon) for epsilon in (1, 2, 4) for seed in (0, 1)]
    found = differences(SweepResult("", "", [], cells).series)
    assert [pair.values("travel_time_s").tolist() for pair in found] == [[1, 1], [3, 3]]


def test_the_trade_off_is_drawn_only_if_a_panel_compares_something():
    def chart(*cells):
        return figures.trade_off(SweepResult("", "", ["mechanism", "mechanism.epsilon"], list(cells)).series)

    apart = [cell("cpq", 1.0, 0, 100), cell("cpq", 1.0, 0, 120)]
    for at, one in enumerate(apart):
        one.axes["mechanism.mixing"] = one.config["mechanism"]["mixing"] = at
    assert chart(*apart) is None
    assert chart(cell("cpq", 1.0, 0, 100), cell("cpq", 2.0, 0, 90)) is not None
