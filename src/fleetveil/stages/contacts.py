"""Traces on ns-3 when and where the fleet is in reach of the RSUs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fleetveil.config.schema import Config
from fleetveil.radio.link import Site
from fleetveil.radio.settings import Radio
from fleetveil.stages import labels
from fleetveil.stages.inputs import AnyLink, Artifact, Folder, Inputs, OutsideTheKey
from fleetveil.stages.program import CompileRadio, installed_ns3
from fleetveil.stages.scenario import BuildScenario, RsuSites, ScenarioInputs, open_scenario
from fleetveil.stages.stage import CellPlanner, Cost, Stage, register
from fleetveil.traffic.simulator import Simulator


@dataclass(frozen=True)
class ContactsInputs(Inputs):
    link: AnyLink
    rsus: RsuSites
    ns3: str  # Its version.
    scenario: Artifact[ScenarioInputs]
    ns3_program: Annotated[
        Folder, OutsideTheKey("The link's revision stands for its program, on any machine.")
    ]


@register
class TraceContacts(Stage[ContactsInputs]):
    name = "contacts"
    inputs = ContactsInputs
    announcement = "Tracing contacts on ns-3."

    def plan(self, cell: CellPlanner) -> Artifact[ContactsInputs] | None:
        config = cell.config
        if config.link.program is None:
            return None
        inputs = ContactsInputs(
            link=config.link,
            rsus=config.scenario.rsus,
            ns3=installed_ns3().version,
            scenario=cell.required(BuildScenario),
            ns3_program=CompileRadio().plan_program(cell, "ns3", role="ns3_program"),
        )
        return cell.add(self, f"{labels.of_map(config)}-{config.link.name}", inputs)

    def cost(self, config: Config) -> Cost:
        # A link that replays the traces also needs the fate of data frames at each distance.
        seconds = 42 if config.link.reads_contacts else 12
        return Cost(seconds, memory_mb=500, disk_bytes=1e6)

    def run(self, inputs: ContactsInputs, folder: Path) -> None:
        from fleetveil.radio import contacts

        radio = inputs.link
        assert isinstance(radio, Radio)
        scenario = open_scenario(inputs.scenario, inputs.rsus)
        site = Site(scenario.rsus, inputs.ns3_program.path / "ns3")
        with Simulator(scenario) as simulator:
            contacts.record_drives(radio, site, simulator, folder)
        contacts.survey(radio, site, folder, frames=radio.reads_contacts)
