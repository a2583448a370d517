"""One entry for each workflow stage. Each imports its own heavy libraries."""

import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleetveil.errors import InputError
from fleetveil.experiment.schema import Config
from fleetveil.files import content_digest, read_json, write_json
from fleetveil.radio.link import Site
from fleetveil.traffic.background import build_background
from fleetveil.traffic.demand import assign_origins
from fleetveil.traffic.roads import build_network, source_files
from fleetveil.traffic.scenario import Scenario
from fleetveil.traffic.simulator import Simulator


@dataclass(frozen=True)
class Job:
    config: Config  # With the mechanism calibrated, if the stage needs it.
    reads: dict[str, Any]
    needs: dict[str, Path]
    blocks: list[int]
    out: Path
    checkpoint: Path
    progress: Callable[[list[float]], None]  # Takes the seconds of each finished round.
    facts: dict[str, Any] = field(default_factory=dict)  # For the manifest.

    def scenario(self) -> Scenario:
        return Scenario(self.config.scenario, self.config.federation.clients, self.needs["scenario"])


def compile_program(job: Job) -> None:
    from fleetveil.radio import toolchain

    toolchain.compile_program(job.reads["program"], job.out)


def download(job: Job) -> None:
    job.config.task.download(job.out)


def prepare_data(job: Job) -> None:
    task = job.config.task
    if not (task.data_key() or {}).items() <= job.reads.items():
        raise InputError(f"The data of task={task.name} changed after the run was planned. Run it again.")
    task.prepare(job.out, job.needs.get("download"))


def build_scenario(job: Job) -> None:
    from fleetveil.traffic.drivers import baselines

    for name in ("map", "demand"):
        path = getattr(job.config.scenario, name)
        if path and content_digest(source_files(path)) != job.reads["scenario"][name]:
            raise InputError(f"scenario.{name}: {path} changed after the run was planned. Run it again.")
    build_network(job.config.scenario.map, job.out)
    scenario = Scenario(job.config.scenario, job.config.federation.clients, job.out)
    build_background(scenario)
    write_json(job.out / "roads.json", vars(scenario.roads))
    with Simulator(scenario) as simulator:
        write_json(job.out / "baselines.json", baselines(simulator))


def trace_contacts(job: Job) -> None:
    from fleetveil.radio import contacts
    from fleetveil.radio.settings import Radio

    radio, scenario = job.config.link, job.scenario()
    assert isinstance(radio, Radio)
    site = Site(scenario.rsus, job.needs["ns3_program"] / "ns3")
    with Simulator(scenario) as simulator:
        contacts.record_drives(radio, site, simulator, job.out)
    contacts.survey(radio, site, job.out, frames=radio.reads_contacts)


def train(job: Job) -> None:
    from fleetveil.experiment.assembly import assemble, signature_scheme
    from fleetveil.federation import training

    config, scenario = job.config, job.scenario() if job.config.driven else None
    program = job.needs["program"] / config.link.program if config.link.program else None
    carrier = config.link.open(Site(scenario.rsus if scenario else (), program, job.needs.get("contacts")))
    with Simulator(scenario) if scenario else nullcontext() as simulator:
        history = training.train(
            assemble(config, simulator, carrier, job.needs.get("data")),
            job.out,
            job.checkpoint,
            rounds=config.federation.rounds,
            setup_drives=config.federation.setup_drives,
            record=config.records,
            evaluate_every=config.federation.evaluate_every,
            report=lambda history: job.progress([row["wall_s"] for row in history.rounds]),
        )
    job.facts["rounds_s"] = sum(row["wall_s"] for row in history.rounds)  # Of every job that it took.
    scheme = signature_scheme(config)
    job.facts["signature"] = {"scheme": scheme.exact_name, "backend": scheme.backend}


def attack(job: Job) -> None:
    from fleetveil.attacks.attack import Recording
    from fleetveil.attacks.view import View
    from fleetveil.federation.rsu_log import Log

    config, scenario = job.config, job.scenario() if job.config.driven else None

    def recording(role: str, seed: int) -> Recording:
        view = View(
            log=Log(job.needs[role] / "rsu_log"),
            clients=config.federation.clients,
            rounds=config.federation.rounds,
            task=config.task,
            mechanism=config.mechanism,
            blocks=job.blocks,
            roads=scenario.roads if scenario else None,
            destination=scenario.destination if scenario else None,
            rsus=len(config.scenario.rsus) if config.link.program else 1,
        )
        return Recording(view, assign_origins(scenario, seed) if scenario else [], seed)

    shadows = [recording(f"shadow:{seed}", seed) for seed in config.attack.shadows(config.seed)]
    scores = config.attack.run(recording("train", config.seed), shadows)
    if not isinstance(scores, dict):
        raise InputError(
            f"attack={config.attack.name} must return a dict of its figures, such as `accuracy`."
        )
    write_json(job.out / "attacks.json", {config.attack.name: scores})


def calibrate(job: Job) -> None:
    fleet = job.config.whole_fleet(job.reads["parameters"])  # Its two most exposed may share a group.
    write_json(job.out / "calibration.json", job.config.mechanism.calibration(fleet))


def audit(job: Job) -> None:
    from fleetveil.privacy import audit
    from fleetveil.privacy.protocol import LocalMechanism

    config = job.config
    assert isinstance(config.mechanism, LocalMechanism)
    write_json(job.out / "audit.json", audit.audit(config.mechanism, job.reads["clients"], config.audit))


def account(job: Job) -> None:
    from fleetveil.privacy import accounting
    from fleetveil.privacy.protocol import Public

    training, rounds = read_json(job.needs["train"] / "training.json"), job.config.federation.rounds
    publics = [
        Public(at, tuple(own), training["parameters"], rounds) for at, own in enumerate(training["groups"])
    ]
    claims = {repr(claim): claim for claim in map(job.config.mechanism.claim, publics)}
    accounts = [
        accounting.account(claim, rounds, training["most_uploads_begun"]) for claim in claims.values()
    ]
    figures = accounting.worst(accounts)
    write_json(job.out / "privacy.json", figures | {"calibration": job.facts.get("calibration", {})})


def assemble_cell(job: Job) -> None:
    """Copies, so that a cell's folder can be sent to someone on its own."""
    for name in ("rounds.parquet", "transfers.parquet", "model.npz", "training.json"):
        shutil.copyfile(job.needs["train"] / name, job.out / name)
    privacy = read_json(job.needs["account"] / "privacy.json")
    audited = read_json(job.needs["audit"] / "audit.json") if "audit" in job.needs else {}
    write_json(job.out / "privacy.json", privacy | {"eps_audit": audited.get("eps_audit"), "audit": audited})
    attacks = read_json(job.needs["attack"] / "attacks.json") if "attack" in job.needs else {}
    write_json(job.out / "attacks.json", attacks)


STAGES: dict[str, Callable[[Job], None]] = {
    "program": compile_program,
    "download": download,
    "data": prepare_data,
    "scenario": build_scenario,
    "contacts": trace_contacts,
    "calibration": calibrate,
    "audit": audit,
    "train": train,
    "attack": attack,
    "account": account,
    "cell": assemble_cell,
}
