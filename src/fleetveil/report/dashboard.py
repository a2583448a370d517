"""The addresses of MLflow's pages, and a saved view of each sweep's runs.

On its own MLflow shows no metric in the table of runs, and only the first ten runs in a chart.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote

from fleetveil.files import digest
from fleetveil.metric import Metric
from fleetveil.report.results import SweepResult
from fleetveil.report.tracked import EPSILON, TrackedCell, TrackedSweep, legal, sweep_folder, sweep_tag

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MODEL_TRAINING = "workflowType=machine_learning"  # Without it, MLflow opens its pages for GenAI.
_VIEW_TAG = "mlflow.sharedViewState."
_OUR_VIEWS = "fleetveil-"
_SECTION = "against-epsilon"


def runs_address(experiment: str) -> str:
    """Return the address of the table of all runs, from the server's root."""
    return f"#/experiments/{experiment}/runs?{_MODEL_TRAINING}"


def sweep_address(experiment: str, sweep: str) -> str:
    """Return the address of a sweep's view."""
    return f"{runs_address(experiment)}&viewStateShareKey={_view_key(sweep)}"


def report_address(experiment: str, run_id: str, sweep: str) -> str:
    """Return the address of a sweep's report, given the run that has it."""
    page = quote(f"{sweep_folder(sweep)}/report.html")
    return f"#/experiments/{experiment}/runs/{run_id}/artifacts/{page}?{_MODEL_TRAINING}"


def save_views(
    client: "MlflowClient", experiment: str, cells: Sequence[TrackedCell], sweeps: Sequence[TrackedSweep]
) -> None:
    """Save a view of each sweep that has a run, and delete those of sweeps that are gone."""
    by_name = {cell.name: cell for cell in cells}
    views = {}
    for sweep in sweeps:
        if own := [by_name[name] for name in sweep.cells if name in by_name]:
            created_ms = max(cell.training_end_ms for cell in own)
            view = {"name": sweep.name, "createdAt": created_ms, "state": _state(sweep, own)}
            views[_VIEW_TAG + _view_key(sweep.name)] = json.dumps(view)
    stored = client.get_experiment(experiment).tags
    for key in stored:
        if key.startswith(_VIEW_TAG + _OUR_VIEWS) and key not in views:
            client.delete_experiment_tag(experiment, key)
    for key, text in views.items():
        if stored.get(key) != text:
            client.set_experiment_tag(experiment, key, text)


def _view_key(sweep: str) -> str:
    return _OUR_VIEWS + digest(sweep)


def _state(sweep: TrackedSweep, cells: Sequence[TrackedCell]) -> str:
    """Return a view's filter, columns and charts, as MLflow's pages store them."""
    samples = _one_of_each_kind(cells)
    metrics = _headlines(sweep.name, samples)
    headlines = [legal(metric.name) for metric in metrics]
    infinite = {name for cell in samples for name in cell.infinities()}
    has_budget = any(cell.result.epsilon_unit for cell in cells)
    columns = [f"params.`{axis}`" for axis in sweep.axes if axis != "mechanism.epsilon"]
    columns += [f"metrics.`{EPSILON}`"] if has_budget else []
    columns += [f"metrics.`{name}`" for name in headlines]
    # An infinite value is no metric but a tag, which would otherwise leave only a blank to see.
    columns += [f"tags.`{name}`" for name in headlines if name in infinite]
    columns.append("attributes.`Duration`")
    state: dict[str, object] = {
        "searchFilter": f"tags.`{sweep_tag(sweep.name)}` = 'true'",
        "selectedColumns": columns,
        "columnOrder": columns,
        "runsHiddenMode": "SHOW_ALL",
    }
    if has_budget:
        state["orderByKey"] = f"metrics.`{EPSILON}`"
        state["orderByAsc"] = True
        state["compareRunSections"] = [{"uuid": _SECTION, "name": "Against ε", "display": True}]
        charted = [metric for metric in metrics if "trade_off" in metric.shown_in]
        state["compareRunCharts"] = [_against_epsilon(legal(metric.name)) for metric in charted]
        state["isAccordionReordered"] = True  # Or MLflow would sort its own sections in front of this one.
    return json.dumps(state)


def _one_of_each_kind(cells: Sequence[TrackedCell]) -> list[TrackedCell]:
    """Return a cell for each choice of components. Such cells have the same metrics, and reading is slow."""
    samples = {}
    for cell in cells:
        parts = [part for part in cell.result.config.values() if isinstance(part, dict)]
        samples[tuple(part.get("name") for part in parts)] = cell
    return list(samples.values())


def _headlines(sweep: str, cells: Sequence[TrackedCell]) -> list[Metric]:
    """Return the metrics of the report's overview, and first those that it also draws against ε."""
    results = [cell.result for cell in cells]
    metrics = SweepResult(sweep, "", [], results).headlines("overview")
    metrics.sort(key=lambda metric: "trade_off" not in metric.shown_in)
    measured = {name for result in results for name in result.metrics}
    return [metric for metric in metrics if metric.name in measured]


def _against_epsilon(metric: str) -> dict[str, object]:
    return {
        "uuid": f"{_SECTION}-{metric}",
        "type": "SCATTER",
        "metricSectionId": _SECTION,
        "xaxis": {"key": EPSILON, "type": "METRIC"},
        "yaxis": {"key": metric, "type": "METRIC"},
    }
