"""`fleetveil sites`: where to put the RSUs of a scenario."""

import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from fleetveil.commands import options
from fleetveil.errors import InputError


def sites(
    words: options.Words = None,
    count: Annotated[int, typer.Option(min=1, metavar="N", help="The number of sites in all.")] = 3,
    keep: Annotated[bool, typer.Option("--keep", help="Start from those of scenario.rsus.")] = False,
) -> None:
    """Suggest junctions for roadside units, from simulated trips of the fleet in the sweep's first cell."""
    from fleetveil.config import sweep
    from fleetveil.radio import siting
    from fleetveil.radio.links import Ns3
    from fleetveil.radio.settings import Radio
    from fleetveil.traffic.background import build_background
    from fleetveil.traffic.roads import build_network
    from fleetveil.traffic.scenario import Scenario
    from fleetveil.traffic.simulator import Simulator

    config = sweep.load(*options.sweep_and_overrides(words, "cell")).configs[0]
    settings = config.scenario
    radio = config.link if isinstance(config.link, Radio) else Ns3()
    settings.check()
    if keep and count <= len(settings.rsus):
        raise InputError(f"--keep keeps the {len(settings.rsus)} of scenario.rsus. Give a larger --count.")
    with tempfile.TemporaryDirectory() as folder:
        build_network(settings.map, Path(folder))
        scenario = Scenario(settings, config.federation.clients, Path(folder))
        build_background(scenario)
        with Simulator(scenario) as simulator:
            trips = siting.sample_trips(simulator, config.seed, exploring=config.task.drives)

    kept = {}
    if keep:
        kept = {_as_override(site): point for site, point in zip(settings.rsus, scenario.rsus, strict=True)}
    junctions = scenario.roads.junctions
    free = {_as_override(name): point for name, point in junctions.items() if point not in kept.values()}
    chosen = siting.choose(trips, free | kept, list(kept), count, radio.range_m())

    print(
        f"Of {len(trips)} trips, those within {radio.range_m():.0f} m of an RSU for {siting.ENOUGH_S} s or "
        "more, as each site is added:"
    )
    width = max(len(added.site) for added in chosen)
    covered_before = None
    for added in chosen:
        remark = " (covers no further trip)" if added.covered == covered_before else ""
        print(f"  {added.site:{width}}  {added.covered:6.1%}, for a median of {added.median_s:.0f} s{remark}")
        covered_before = added.covered
    print(shlex.quote(f"scenario.rsus=[{','.join(added.site for added in chosen)}]"))


def _as_override(site: str | Sequence[float]) -> str:
    """Return a site as an override names it, in quotes unless it is as plain as J3."""
    if isinstance(site, str) and re.fullmatch(r"[A-Z][A-Za-z]*\d+", site):
        return site
    return json.dumps(site, separators=(",", ":"), ensure_ascii=False)
