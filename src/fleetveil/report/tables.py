"""Tables of any metrics, each shown as its declaration says."""

import math
from collections.abc import Sequence

import numpy as np

from fleetveil.metric import Metric
from fleetveil.privacy.accounting import epsilon_text
from fleetveil.report import numbers
from fleetveil.report.blocks import Table
from fleetveil.report.results import Series
from fleetveil.report.statistics import differences, half_width

NOTHING = "–"
_FIRST_HEADS = ["", "link", "seeds"]


def number_text(metric: Metric, value: float) -> str:
    """Return one value in the metric's unit and format, as a journal sets it. A bound is rounded up."""
    if metric.over_seeds == "bound":
        return numbers.epsilon(value / metric.divisor)
    return numbers.typeset(value / metric.divisor, metric.format)


def _plain_number(metric: Metric, value: float) -> str:
    if metric.over_seeds == "bound":
        return epsilon_text(value / metric.divisor)
    if value == 0 and metric.is_scientific:
        return "0"
    return metric.format.format(value / metric.divisor)


def of_metrics(
    name: str, series: Sequence[Series], metrics: Sequence[Metric], with_baselines: bool = False
) -> Table:
    """Return a row for each series, and a column for each of the metrics that some series has."""
    metrics = [metric for metric in metrics if any(one.has(metric) for one in series)]
    rows = []
    for one in series:
        texts = [_over_seeds(metric, one.values(metric.name)) for metric in metrics]
        rows.append([one.label, one.link, str(len(one.cells)), *texts])
    if with_baselines:
        rows += _baseline_rows(series, metrics)
    return Table(name, _FIRST_HEADS + [metric.heading for metric in metrics], rows)


def of_differences(name: str, series: Sequence[Series], metrics: Sequence[Metric]) -> Table:
    """Return a row for each pair of series that can be compared seed by seed."""
    pairs = list(differences(series))
    metrics = [metric for metric in metrics if any(len(pair.values(metric.name)) for pair in pairs)]
    rows = []
    for pair in pairs:
        label = f"{pair.one.label} − {pair.other.label}"
        texts = [_mean_and_interval(metric, pair.values(metric.name), plus_sign="+") for metric in metrics]
        rows.append([label, pair.one.link, str(pair.shared_seeds), *texts])
    return Table(name, _FIRST_HEADS + [metric.heading for metric in metrics], rows)


def _over_seeds(metric: Metric, values: np.ndarray) -> str:
    if metric.over_seeds == "bound" and len(values):
        return _plain_number(metric, float(values.max()))
    return _mean_and_interval(metric, values)


def _mean_and_interval(metric: Metric, values: np.ndarray, plus_sign: str = "") -> str:
    if not len(values):
        return NOTHING
    mean = float(values.mean())
    sign = "−" if mean < 0 else plus_sign
    mean_text = sign + _plain_number(metric, abs(mean))
    spread = half_width(values)
    if math.isnan(spread) or metric.over_seeds == "fixed" or not values.any():
        return mean_text
    if metric.is_percentage and spread > 1:
        return f"{mean_text} ± over 100%"
    return f"{mean_text} ± {_plain_number(metric, spread)}"


def _baseline_rows(series: Sequence[Series], metrics: Sequence[Metric]) -> list[list[str]]:
    """Return a row for each baseline of each scenario."""
    by_scenario = {
        one.scenario_folder or one.first.folders.get("city"): one for one in series if one.baselines
    }
    rows = []
    for one in by_scenario.values():
        which = f" (beside {one.label})" if len(by_scenario) > 1 else ""
        for baseline in one.baselines:
            row = [baseline.label + which, NOTHING, NOTHING]
            for metric in metrics:
                value = baseline.metrics.get(metric.name)
                row.append(NOTHING if value is None else _plain_number(metric, value))
            rows.append(row)
    return rows
