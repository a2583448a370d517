"""Which series share a panel, and against which of a sweep's axes they make curves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fleetveil.privacy.labels import PRIVACY_SETTINGS
from fleetveil.report.labels import in_plain_words, name_and_unit
from fleetveil.report.results import Facet, Series

EPSILON = PRIVACY_SETTINGS[0]
_UNIT = "mechanism.unit"
_SWITCHED_OFF = "off"

_Setting = dict[str, object]


@dataclass(frozen=True)
class Across:
    """What a chart of curves has on its horizontal axis."""

    key: str  # The config key that varies along a curve.
    name: str
    value: Callable[[Series], float | None]  # It gives None for a series that has no place on the axis.
    label: Callable[[Sequence[Series]], str]  # The axis's label under a panel of these series.

    def values(self, series: Sequence[Series]) -> list[float]:
        """Return the values that these series have, in rising order."""
        return sorted({value for value in map(self.value, series) if value is not None})


class Curves(NamedTuple):
    """A chart in which every facet has a curve of at least two points."""

    across: Across
    facets: list[Facet]


def curve_charts(series: Sequence[Series]) -> list[Curves]:
    """Return a chart for each numeric axis along which the series make a curve, those of privacy first."""
    keys = dict.fromkeys([*PRIVACY_SETTINGS, *(key for one in series for key in one.named_setting)])
    charts = [curves_across(_setting_axis(key), series) for key in keys if _is_numeric(key, series)]
    return [chart for chart in charts if chart.facets]


def curves_across(across: Across, series: Sequence[Series]) -> Curves:
    """Return the facets in which some mechanism has several places on an axis. There may be none."""
    with_a_curve = []
    for facet in facets(series, across):
        if any(len(across.values(own)) > 1 for own in by_mechanism(facet.members)):
            with_a_curve.append(facet)
    return Curves(across, with_a_curve)


def leave_out_some(charts: Sequence[Curves], series: Sequence[Series]) -> bool:
    """Return whether some of the series are in none of these charts."""
    shown = {id(one) for chart in charts for facet in chart.facets for one in facet.members}
    return any(id(one) not in shown for one in series)


def by_mechanism(series: Sequence[Series]) -> list[list[Series]]:
    grouped: dict[str, list[Series]] = {}
    for one in series:
        grouped.setdefault(one.mechanism, []).append(one)
    return list(grouped.values())


def facets(series: Sequence[Series], across: Across | None = None) -> list[Facet]:
    """Return a facet for each setting of the axes other than `across`.

    A mechanism to which an axis does not apply is in all the facets of that axis. No facet has one mechanism
    at two such settings, since they would look the same.
    """
    settings = {id(one): _setting(one, across) for one in series}
    placed = [one for one in series if across is None or across.value(one) is not None]
    units = {one.first.epsilon_unit for one in placed}
    shown: set[int] = set()
    found = {}
    for opener in sorted(placed, key=lambda one: -len(settings[id(one)])):
        if id(opener) in shown:
            continue
        setting = settings[id(opener)]
        agreeing = [one for one in series if _is_part_of(settings[id(one)], setting)]
        members = []
        for own in by_mechanism(agreeing):
            fullest = max((settings[id(one)] for one in own), key=len)
            members += [one for one in own if settings[id(one)] == fullest]
        shown.update(map(id, members))
        if across and across.key == EPSILON and len(units) == 1:  # The axis's label says it.
            setting = {key: value for key, value in setting.items() if key != _UNIT}
        found[id(opener)] = Facet(in_plain_words(setting), members)
    return [found[id(one)] for one in series if id(one) in found]


def legend_label(series: Series) -> str:
    """Return a series' title without what its panel's title and axes say."""
    said = [*series.setting, *series.tuned]
    return series.title_without(*said, *([_UNIT] if EPSILON in said else []))


def _setting(series: Series, across: Across | None) -> _Setting:
    setting: _Setting = series.named_setting
    if EPSILON in setting:  # Budgets for different units are different things.
        setting[_UNIT] = series.first.epsilon_unit
    if across:
        setting.pop(across.key, None)
    return setting


def _is_part_of(part: _Setting, whole: _Setting) -> bool:
    return all(key in whole and whole[key] == value for key, value in part.items())


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_numeric(key: str, series: Sequence[Series]) -> bool:
    values = [one.named_setting.get(key, _SWITCHED_OFF) for one in series]
    return all(_is_number(value) or value == _SWITCHED_OFF for value in values)


def _setting_axis(key: str) -> Across:
    name, unit = name_and_unit(key)

    def value(series: Series) -> float | None:
        own = series.named_setting.get(key, _SWITCHED_OFF)
        return None if own == _SWITCHED_OFF else float(own)

    def label(members: Sequence[Series]) -> str:
        if key == EPSILON:
            return next(f"{name} per {one.first.epsilon_unit}" for one in members if value(one) is not None)
        return f"{name} ({unit})" if unit else name

    return Across(key, name, value, label)
