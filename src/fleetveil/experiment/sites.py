"""`fleetveil sites`: where to put the RSUs of a scenario."""

import json
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from fleetveil.errors import InputError
from fleetveil.experiment import plugins, sweep, sweep_file
from fleetveil.radio import siting
from fleetveil.radio.links import Ns3
from fleetveil.radio.settings import Radio
from fleetveil.traffic.background import build_background
from fleetveil.traffic.roads import build_network
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator


def suggest(sweep_name: str, overrides: Sequence[str], count: int, keep: bool) -> Iterator[str]:
    """For the sweep's first cell."""
    file = sweep_file.read(sweep_file.find(sweep_name))
    plugins.load(file.plugins)
    config = sweep.expand(file, overrides).configs[0]
    settings, radio = config.scenario, config.link if isinstance(config.link, Radio) else Ns3()
    settings.check()
    if keep and count <= len(settings.rsus):
        raise InputError(f"--keep keeps the {len(settings.rsus)} of scenario.rsus. Give a larger --count.")
    with tempfile.TemporaryDirectory() as folder:
        build_network(settings.map, Path(folder))
        scenario = Scenario(settings, config.federation.clients, Path(folder))
        build_background(scenario)
        with Simulator(scenario) as simulator:
            trips = siting.sample_trips(simulator, config.seed, exploring=config.task.drives)
    sites = {_as_override(name): point for name, point in scenario.roads.junctions.items()}
    kept = dict(zip(map(_as_override, settings.rsus), scenario.rsus, strict=True)) if keep else {}
    sites = {name: point for name, point in sites.items() if point not in kept.values()} | kept
    chosen = siting.choose(trips, sites, list(kept), count, radio.range_m())
    yield (
        f"Of {len(trips)} trips, those within {radio.range_m():.0f} m of an RSU for {siting.ENOUGH_S} s or "
        "more, as each site is added:"
    )
    width = max(len(one.site) for one in chosen)
    for before, one in zip([-1.0, *(one.covered for one in chosen)], chosen, strict=False):
        idle = " (covers no further trip)" * (one.covered == before)
        yield f"  {one.site:{width}}  {one.covered:6.1%}, for a median of {one.median_s:.0f} s{idle}"
    yield shlex.quote(f"scenario.rsus=[{','.join(one.site for one in chosen)}]")


def _as_override(site: str | Sequence[float]) -> str:
    if isinstance(site, str) and re.fullmatch(r"[A-Z][A-Za-z]*\d+", site):
        return site
    return json.dumps(site, separators=(",", ":"), ensure_ascii=False)
