import math

import numpy as np
import pytest
from scipy import stats

from fleetveil.report import figures, tables
from fleetveil.report.statistics import cluster_bootstrap, differences, half_width
from fleetveil.tasks.routing.metrics import TRAVEL_TIME
from tests.report.made_up import finished_cell, sweep_of


@pytest.fixture
def cell(tmp_path):
    def make(mechanism, seed, travel_time_s, **settings):
        utility = {"travel_time_s": travel_time_s}
        return finished_cell(tmp_path, utility, mechanism=mechanism, settings=settings, seed=seed)

    return make


def test_the_interval_is_students():
    values = [140.0, 151.0, 138.0]
    upper_end = stats.ttest_1samp(values, 0).confidence_interval().high
    assert half_width(values) == pytest.approx(upper_end - np.mean(values))
    assert math.isnan(half_width([1.0]))


def test_differences_pair_by_seed_within_a_setting(cell):
    cells = [cell("none", seed, 100.0 * seed) for seed in (0, 1, 2)]
    for mechanism, gap_s in [("a", 5), ("b", 3)]:
        for epsilon in (1, 2):
            cells += [cell(mechanism, seed, 100.0 * seed + gap_s, epsilon=epsilon) for seed in (2, 1)]
    series = sweep_of(cells).series
    gaps_s = {
        (pair.one.label, pair.other.label): pair.values("travel_time_s") for pair in differences(series)
    }
    assert len(gaps_s) == 6
    assert gaps_s["a ε=2", "none"].tolist() == [5, 5]
    assert gaps_s["b ε=1", "a ε=1"].tolist() == [-2, -2]
    rows = tables.of_differences("paired", series, [TRAVEL_TIME]).rows
    assert ["b ε=1 − a ε=1", "ideal", "2", "−2.0 ± 0.0"] in rows
    assert ["a ε=2 − none", "ideal", "2", "+5.0 ± 0.0"] in rows


def test_the_bootstrap_sees_differences_between_seeds_and_between_vehicles():
    assert cluster_bootstrap([[0.0] * 50, [1.0] * 50]) == (0, 1)
    assert cluster_bootstrap([[0.0, 1.0] * 50]) == pytest.approx((0.4, 0.6), abs=0.015)


def test_one_mechanisms_settings_are_each_set_against_the_first(cell):
    cells = []
    for epsilon in (1, 2, 4):
        cells += [cell("a", seed, 100.0 * seed + epsilon, epsilon=epsilon) for seed in (0, 1)]
    pairs = differences(sweep_of(cells).series)
    assert [pair.values("travel_time_s").tolist() for pair in pairs] == [[1, 1], [3, 3]]


def test_the_trade_off_is_drawn_only_if_a_panel_compares_something(cell):
    apart = [cell("cpq", 0, 100, epsilon=1.0, mixing=0), cell("cpq", 0, 120, epsilon=1.0, mixing=1)]
    assert figures.trade_off(sweep_of(apart).series, [TRAVEL_TIME]) is None
    together = [cell("cpq", 0, 100, epsilon=1.0), cell("cpq", 0, 90, epsilon=2.0)]
    [axes] = figures.trade_off(sweep_of(together).series, [TRAVEL_TIME]).axes
    assert list(axes.lines[0].get_ydata()) == [100, 90]
