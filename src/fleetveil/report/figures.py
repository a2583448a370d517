"""The charts. Each takes a sweep's series, and gives None if they hold nothing for it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from fleetveil.report.drawing import GREY, colours, legend_below, panels
from fleetveil.report.results import Series, facets, wrapped
from fleetveil.report.selection import value_at

BASELINES = {"fastest_path": "free-flow fastest path", "sumo_rerouting": "SUMO's rerouting"}
ATTACKERS = {
    "known": "known origins: the paper's",
    "known_matching": "known origins: matching",
    "known_contacts": "known origins: contacts only",
    "shadow": "shadow runs: the paper's",
    "shadow_matching": "shadow runs: matching",
    "shadow_contacts": "shadow runs: contacts only",
    "best": "the paper's best of five",
    "adaptive": "adaptive",
    "random": "random guess",
    "majority": "majority",
    "logistic": "logistic regression",
    "forest": "random forest",
    "mlp": "MLP",
}
MOST_PANELS = 12
_BASELINE_DASHES = {"fastest_path": "--", "sumo_rerouting": ":"}
_DISTANCE_BIN_M, _FEWEST_ATTEMPTS = 25, 5
_TITLES = {
    "travel_time_s": "travel time (s)",
    "arrival_rate": "arrived",
    "time_loss_s": "time loss (s)",
    "waiting_time_s": "waiting (s)",
    "downlink_reach": "got the model",
    "uplink_delivery": "uploads delivered",
    "updates_per_round": "updates a round",
    "airtime_s": "airtime a round (s)",
    "aggregation_mse": "aggregation error (MSE)",
    "origin_accuracy": "origins found",
    "identity_accuracy": "senders found",
    "identity_adaptive_accuracy": "senders found, adaptive",
    "balanced_accuracy": "balanced accuracy",
}
_ATTACKS = ("origin_accuracy", "identity_accuracy", "identity_adaptive_accuracy")
_RATES = {"arrival_rate", "downlink_reach", "uplink_delivery", "accuracy", "balanced_accuracy", *_ATTACKS}
_SYMBOLS = {"mechanism.epsilon": "ε", "mechanism.sigma": "σ"}


def learning(series: Sequence[Series]) -> Figure:
    """Routing has two panels a setting, since travel time means little without arrivals."""
    colour, wanted = colours(series), []
    for title, members in facets(series)[:MOST_PANELS]:
        utility = members[0].cells[0].utility
        wanted += [(title, members, name) for name in utility[: 1 + ("travel_time_s" in utility)]]
    names = {name for _, _, name in wanted}
    columns = 2 if "travel_time_s" in names or len(wanted) in (2, 4) else min(len(wanted), 3)
    rows = math.ceil(len(wanted) / columns)
    figure, grid = panels(
        rows, columns, 3.2 if rows == 1 else 2.4, sharey={1: "all", 2: "col"}.get(len(names), "none")
    )
    places = [axes for row in grid for axes in row]
    for axes in places[len(wanted) :]:
        axes.set_visible(False)
    for (title, members, name), axes in zip(wanted, places, strict=False):
        for one in members:
            curves = np.array([[c.read("training")["untrained"][name], *c.rounds[name]] for c in one.cells])
            rounds, tint = np.flatnonzero(~np.isnan(curves).all(axis=0)), colour[one.mechanism]
            curves = curves[:, rounds]
            axes.plot(rounds, curves.mean(axis=0), color=tint, label=one.mechanism)
            axes.fill_between(rounds, curves.min(axis=0), curves.max(axis=0), color=tint, alpha=0.12, lw=0)
        _baselines(axes, members[0], name)
        axes.set(title=title, xlabel="round (0 is untrained)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _label_y(axes, name)
    legend_below(figure)
    return figure


def dots(series: Sequence[Series], names: Sequence[str]) -> Figure | None:
    """A row for each series: a bar at the mean, and a dot for each seed."""
    names, colour = [name for name in names if any(len(one.values(name)) for one in series)], colours(series)
    if not names:
        return None
    labels = [wrapped(one.label) for one in series]
    row_in = 0.27 + 0.14 * max(label.count("\n") for label in labels)
    figure, [row] = panels(1, len(names), 1.3 + row_in * len(series), sharey=True)
    for name, axes in zip(names, row, strict=True):
        for at, one in enumerate(series):
            values = one.values(name)
            axes.barh(at, one.mean(name), height=0.6, color=colour[one.mechanism], alpha=0.35)
            axes.plot(values, np.full(len(values), at), "o", markersize=3.5, color=colour[one.mechanism])
        if len({one.cells[0].folders.get("scenario") for one in series}) == 1:
            _baselines(axes, series[0], name, vertical=True)
        axes.set(
            title=_TITLES.get(name, name),
            yticks=range(len(series)),
            yticklabels=labels,
        )
        axes.set_ylim(len(series) - 0.5, -0.5)
        axes.grid(False, axis="y")
        if name in _RATES:
            axes.set_xlim(0, 1.04)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)
    return figure


def transfers(series: Sequence[Series]) -> Figure | None:
    """Latency, and success against distance. Mechanisms that send the same size look the same here."""
    shown, colour = facets([one for one in series if one.link != "ideal"])[:MOST_PANELS], colours(series)
    if not shown:
        return None
    figure, grid = panels(len(shown), 2, 3.2 if len(shown) == 1 else 2.4, sharex="col")
    for (title, members), (latency, success) in zip(shown, grid, strict=True):
        for one in members:
            attempts, tint = one.attempts("delivered", "latency_s", "distance_m"), colour[one.mechanism]
            uploads = attempts[attempts["phase"] == "upload"]
            if uploads["delivered"].any():
                shares = np.linspace(0, 1, 101)
                latency.plot(uploads["latency_s"].quantile(shares), shares, color=tint, label=one.mechanism)
            middles_m = (uploads["distance_m"] // _DISTANCE_BIN_M + 0.5) * _DISTANCE_BIN_M
            bins: pd.DataFrame = uploads["delivered"].groupby(middles_m.to_numpy()).agg(["mean", "size"])
            success.plot(bins["mean"][bins["size"] >= _FEWEST_ATTEMPTS], "o-", markersize=3.5, color=tint)
        latency.set(title=title, xlabel="latency of a successful upload (s)", ylabel="uploads within it")
        if latency.lines:
            latency.set_xscale("log")
            latency.xaxis.set_major_formatter("{x:g}")
            latency.xaxis.set_minor_locator(NullLocator())
        success.set(
            title=title, xlabel="distance from the RSU at the start (m)", ylabel="attempts that succeed"
        )
        for axes in (latency, success):
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    legend_below(figure)
    return figure


def trade_off(series: Sequence[Series]) -> Figure | None:
    """Utility and the attack against ε, or else σ. A mechanism that has neither is a level line."""
    across = next(
        (key for key in _SYMBOLS if any(value_at(one.config, key) is not None for one in series)), None
    )
    if across is None:
        return None
    wanted = ("travel_time_s", "arrival_rate", "accuracy", "aggregation_mse", *_ATTACKS)
    names, colour = [name for name in wanted if any(len(one.values(name)) for one in series)], colours(series)
    points = [
        (facet, {value_at(one.config, across) for one in facet[1]} - {None})
        for facet in facets(series, across)
    ]
    most = max(len(values) for _, values in points)
    shown = [facet for facet, values in points if len(values) >= min(most, 2)][:MOST_PANELS]
    if len(shown) > 1 and all(
        len(members) == 1 for _, members in shown
    ):  # Panels of one dot compare nothing.
        return None
    figure, grid = panels(len(shown), len(names), 3.0 if len(shown) == 1 else 2.4, sharey="col")
    for (title, members), row in zip(shown, grid, strict=True):
        for name, axes in zip(names, row, strict=True):
            _against(across, axes, members, name, colour)
            axes.set_title(title)
            _baselines(axes, members[0], name)
            _label_y(axes, name)
    for name, axes in zip(names, grid[0], strict=True):
        axes.set_ylim(0, 1.04 if name in _RATES else 1.1 * axes.get_ylim()[1])
    legend_below(figure)
    return figure


def attack_progress(series: Sequence[Series]) -> Figure | None:
    """Each attacker's accuracy against the rounds that it has observed."""
    shown, colour = facets([one for one in series if one.attack == "origin"])[:MOST_PANELS], colours(series)
    rows = [
        (title, members, names)
        for title, members in shown
        for names in (list(ATTACKERS)[:3], list(ATTACKERS)[3:6])
        if any(names[0] in one.attackers() for one in members)
    ]
    if not rows:
        return None
    figure, grid = panels(len(rows), 3, 2.9 if len(rows) == 1 else 2.6, sharey=True)
    for (title, members, names), row in zip(rows, grid, strict=True):
        for name, axes in zip(names, row, strict=True):
            axes.set(title=f"{ATTACKERS[name]}\n{title}".strip(), xlabel="rounds observed", xscale="log")
            for one in members:
                if seeds := one.attackers().get(name):
                    curve = (
                        pd.DataFrame([scores["accuracy_by_rounds"] for scores in seeds]).mean().rename(int)
                    )
                    axes.plot(curve, "o-", markersize=3.5, color=colour[one.mechanism], label=one.mechanism)
                    axes.set_xticks(curve.index, curve.index)
            axes.axhline(
                members[0].mean("attack_chance"), color=GREY, linestyle="-.", linewidth=1, label="chance"
            )
            axes.xaxis.set_minor_locator(NullLocator())
        row[0].set_ylim(0, 1.04)
        _label_y(row[0], "origin_accuracy")
    legend_below(figure)
    return figure


def _against(key: str, axes: Axes, members: Sequence[Series], name: str, colour: dict[str, str]) -> None:
    """The values stand at equal distances, since σ may be zero."""
    ticks = sorted({value_at(one.config, key) for one in members} - {None})
    mechanisms = list(dict.fromkeys(one.mechanism for one in members))
    for at, mechanism in enumerate(mechanisms):
        own = [one for one in members if one.mechanism == mechanism]
        style: dict[str, Any] = {"color": colour[mechanism], "label": mechanism}
        if value_at(own[0].config, key) is None:
            if math.isfinite(level := own[0].mean(name)):
                axes.axhline(level, linewidth=1.2, **style)
            continue
        own.sort(key=lambda one: value_at(one.config, key))
        nudge = 0.04 * (at - (len(mechanisms) - 1) / 2)  # So that equal results do not hide each other.
        xs = [nudge + ticks.index(value_at(one.config, key)) for one in own]
        axes.plot(xs, [one.mean(name) for one in own], "o-", markersize=5, **style)
        for x, one in zip(xs, own, strict=True):
            axes.plot(np.full(len(one.values(name)), x), one.values(name), "_", color=colour[mechanism])
    if (
        name in _ATTACKS
        and (chances := np.concatenate([one.values("attack_chance") for one in members])).size
    ):
        axes.axhline(chances.mean(), color=GREY, linestyle="-.", linewidth=1, label="chance")
    axes.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks], rotation=90 * (len(ticks) > 6))
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    unit = next((f" per {one.unit}" for one in members if one.unit), "")
    axes.set_xlabel(_SYMBOLS[key] + unit)


def _baselines(axes: Axes, one: Series, name: str, vertical: bool = False) -> None:
    line = axes.axvline if vertical else axes.axhline
    for baseline, figures in one.baselines().items():
        if figures.get(name) is not None:
            line(
                figures[name],
                color=GREY,
                linestyle=_BASELINE_DASHES[baseline],
                lw=1.2,
                label=BASELINES[baseline],
            )


def _label_y(axes: Axes, name: str) -> None:
    axes.set_ylabel(_TITLES.get(name, name))
    if name in _RATES:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    elif name == "aggregation_mse":
        axes.yaxis.set_major_formatter("{x:.2g}")
