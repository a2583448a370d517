"""One drive on the plain ns-3, the tuned ns-3 and `replay`: what each costs, and whether they agree."""

import multiprocessing
import time
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import Pool

import numpy as np
import pandas as pd

from benchmarks.workbench import Workbench, print_table
from fleetveil.crypto.envelope import overhead_bytes
from fleetveil.crypto.signatures import scheme
from fleetveil.federation import model_codec
from fleetveil.radio import drive
from fleetveil.radio.link import Carrier, Drive, Message, Site
from fleetveil.radio.links import Ns3, Replay
from fleetveil.streams import stream
from fleetveil.traffic.demand import assign_origins, random_demand
from fleetveil.traffic.drivers import FastestPath, RandomTurns
from fleetveil.traffic.episode import Episode, Trajectories
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator

_ONE_BIT, _FULL = 3_707, 118_612
_OVERHEADS = {name: overhead_bytes(scheme(name)) for name in ("ML-DSA-44", "SLH-DSA-SHA2-128f")}
_KINDS = {"model down": (False, _FULL), "one-bit up": (True, _ONE_BIT), "full-precision up": (True, _FULL)}
_TIMED_DRIVES, _COMPARED_DRIVES, _OPTION_DRIVES, _REPLAYS_A_DRIVE = 8, 30, 20, 10


@dataclass(frozen=True)
class Load:
    uplink: bool
    bytes: int
    prompt_bytes: int = 0  # Of a roster that each upload waits for.


def _links(bench: Workbench, drives: int) -> tuple[dict[str, Carrier], list[Trajectories]]:
    _, scenario, folders = bench.prepare("link=replay")
    site = Site(scenario.rsus, folders["ns3_program"] / "ns3")
    links = {
        "plain": partial(drive.carry, Ns3(), site, all_listen=True),
        "ns3": Ns3().open(site),
        "replay": Replay().open(Site(scenario.rsus, folders["program"] / "replay", folders["contacts"])),
    }
    return links, _paths(scenario, drives)


def _paths(scenario: Scenario, drives: int) -> list[Trajectories]:
    """Half of the drives explore and half take fastest paths. The traces were built from none of them."""
    paths = []
    with Simulator(scenario) as simulator:
        for at in range(drives):
            rng = stream(at, "benchmark drive")
            driver = FastestPath(scenario) if at % 2 else RandomTurns(scenario, rng)
            paths.append(
                Episode(simulator, random_demand(scenario, assign_origins(scenario, at), rng), driver).track()
            )
    return paths


def _drive(link: Carrier, load: Load, paths: Trajectories, seed: int) -> dict[str, object]:
    data, vehicles = bytes(load.bytes), paths.xy_m.shape[1]
    messages = [
        Message(v, load.uplink, data, (vehicles + v,) * bool(load.prompt_bytes)) for v in range(vehicles)
    ]
    if prompt := bytes(load.prompt_bytes):
        messages += [Message(v, False, prompt) for v in range(vehicles)]
    started = time.perf_counter()
    carried = link(messages, Drive(lambda: paths, 1, seed))
    seconds, attempts = time.perf_counter() - started, [a for a in carried.attempts if a.message < vehicles]
    return {
        "seconds": seconds,
        "delivered": sum(at < vehicles for at in carried.delivered),
        # Reach is a share of the fleet, and delivery a share of the uploads begun.
        "of": len({attempt.message for attempt in attempts}) if load.uplink else vehicles,
        "succeeded": sum(attempt.delivered for attempt in attempts),
        "attempts": len(attempts),
        # A vehicle that overheard all of a broadcast has no latency.
        "latencies_s": [attempt.latency_s for attempt in attempts if attempt.latency_s],
        "airtime_s": sum(attempt.airtime_s for attempt in carried.attempts),
    }


def _outcomes(drives: pd.DataFrame) -> np.ndarray:
    """Reach or delivery and attempt success in per cent, and the median latency."""
    delivered, succeeded = (100 * drives[name].sum() for name in ("delivered", "succeeded"))
    latency_s = np.median(np.concatenate(drives["latencies_s"].tolist()))
    return np.array([delivered / drives["of"].sum(), succeeded / drives["attempts"].sum(), latency_s])


def _compare(one: pd.DataFrame, other: pd.DataFrame, names: str) -> dict[str, str]:
    """Both links' outcomes, and their difference ± two standard errors from resampling the drives."""
    rng, count = np.random.default_rng(0), len(set(one.index))
    picks = rng.integers(count, size=(300, count))
    spread = 2 * np.std([_outcomes(other.loc[pick]) - _outcomes(one.loc[pick]) for pick in picks], axis=0)
    a, b = _outcomes(one), _outcomes(other)
    shares = [f"{a[at]:.1f}, {b[at]:.1f} ({b[at] - a[at]:+.1f} ± {spread[at]:.1f})" for at in (0, 1)]
    return {
        f"reach or delivery, %: {names}": shares[0],
        "attempt success, %": shares[1],
        "median latency, s": f"{a[2]:.3f}, {b[2]:.3f} ({b[2] / a[2] - 1:+.0%} ± {spread[2] / a[2]:.0%})",
    }


def speed(bench: Workbench) -> None:
    links, drives = _links(bench, _TIMED_DRIVES)
    times, outcomes = [], []
    for kind, (uplink, payload_bytes) in _KINDS.items():
        load = Load(uplink, payload_bytes + _OVERHEADS["ML-DSA-44"])
        # The links take turns, so that a slow minute on the machine slows them all.
        runs = [
            {name: _drive(link, load, paths, at + 1) for name, link in links.items()}
            for at, paths in enumerate(drives)
        ]
        found = {name: pd.DataFrame([run[name] for run in runs]) for name in links}
        for policy, half in [("exploring", slice(0, None, 2)), ("fastest paths", slice(1, None, 2))]:
            plain_s, ns3_s, replay_s = (found[name]["seconds"][half].mean() for name in links)
            times.append(
                {
                    "drive": f"{kind}, {policy}",
                    "every radio listening": f"{plain_s:.1f} s",
                    "`ns3`": f"{ns3_s:.2f} s",
                    "`replay`": f"{1000 * replay_s:.0f} ms",
                    "listening / `ns3`": f"{plain_s / ns3_s:.1f}",
                    "`ns3` / `replay`": f"{ns3_s / replay_s:.0f}",
                }
            )
        outcomes.append({"drive": kind, **_compare(found["plain"], found["ns3"], "listening, `ns3`")})
    print_table(times)
    print_table(outcomes)


def _on_both(
    pool: Pool, ns3: Carrier, replay: Carrier, load: Load, drives: list[Trajectories]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    real = pool.starmap(partial(_drive, ns3, load), [(paths, at + 1) for at, paths in enumerate(drives)])
    index = np.repeat(range(len(drives)), _REPLAYS_A_DRIVE)
    replayed = [_drive(replay, load, drives[at], seed + 1) for seed, at in enumerate(index)]
    return pd.DataFrame(real), pd.DataFrame(replayed, index)


def agreement(bench: Workbench) -> None:
    """Nothing is timed here, so the drives share the cores."""
    links, drives = _links(bench, _COMPARED_DRIVES)
    rows = []
    with multiprocessing.get_context("spawn").Pool() as pool:
        for signature, overhead in _OVERHEADS.items():
            for kind, (uplink, payload_bytes) in _KINDS.items():
                load = Load(uplink, payload_bytes + overhead)
                both = _on_both(pool, links["ns3"], links["replay"], load, drives)
                compared = _compare(*both, "`ns3`, `replay`")
                rows.append({"message": f"{kind}, {signature}", "KB": f"{load.bytes / 1000:.1f}", **compared})
    print_table(rows)


def options(bench: Workbench) -> None:
    """What each of the protocol's options gains, and whether `replay` agrees with ns-3 on it."""
    _, scenario, folders = bench.prepare(
        "link=replay", "link.broadcast=true", "link.resume=true", "scenario.rsus=[J3,J5,J6]"
    )
    drives, signed = _paths(scenario, _OPTION_DRIVES), _OVERHEADS["ML-DSA-44"]
    full, small = (Load(False, model_codec.payload_bytes(_FULL // 4, bits) + signed) for bits in (32, 8))
    prompted = Load(True, _ONE_BIT + signed, prompt_bytes=7 + signed)
    resume, broadcast = {"resume": True}, {"broadcast": True}
    variants = {
        "float32 model": (full, 1, {}),
        "float32 model, resumed": (full, 1, resume),
        "float32 model, broadcast": (full, 1, broadcast),
        "8-bit model": (small, 1, {}),
        "8-bit model, broadcast": (small, 1, broadcast),
        "roster and one-bit upload, resumed": (prompted, 1, resume),
        "float32 model, three RSUs": (full, 3, {}),
        "8-bit model, broadcast, three RSUs": (small, 3, broadcast),
        "roster and one-bit upload, resumed, three RSUs": (prompted, 3, resume),
    }
    rows = []
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, (load, sites, settings) in variants.items():
            rsus = scenario.rsus[:sites]
            ns3 = Ns3(**settings).open(Site(rsus, folders["ns3_program"] / "ns3"))
            replay = Replay(**settings).open(Site(rsus, folders["program"] / "replay", folders["contacts"]))
            both = _on_both(pool, ns3, replay, load, drives)
            airtimes = ", ".join(f"{runs['airtime_s'].mean():.1f}" for runs in both)
            rows.append({"drive": name, **_compare(*both, "`ns3`, `replay`"), "airtime, s": airtimes})
    print_table(rows)
