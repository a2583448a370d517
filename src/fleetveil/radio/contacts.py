"""The contacts stage: what ns-3 says of a scenario's radio, whatever the mechanism."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fleetveil.radio import drive
from fleetveil.radio.link import Drive, Message, Site
from fleetveil.radio.settings import Radio
from fleetveil.streams import simulator_seed, stream
from fleetveil.traffic.demand import assign_origins, random_demand
from fleetveil.traffic.drivers import FastestPath, RandomTurns
from fleetveil.traffic.episode import Episode
from fleetveil.traffic.simulator import Simulator

MESSAGE_LADDER_BYTES = (8_192, 32_768, 131_072)
_DISTANCE_RUNGS = 28
_BEACONS = 4000
_FRAMES_A_RUNG = 800
_BEACON_COLUMNS = ("distance_m", "heard_rate")
_SYMBOL_COLUMNS = (*_BEACON_COLUMNS, "done_s", "airtime_s")
_FRAME_COLUMNS = (
    "distance_m",
    "payload_bytes",
    "delivered_s",
    "done_s",
    "airtime_s",
    "answer_delivered_s",
    "answer_done_s",
)
_TRACES = {"beacons": _BEACON_COLUMNS, "frames": _FRAME_COLUMNS, "symbols": _SYMBOL_COLUMNS}


def record_drives(radio: Radio, site: Site, simulator: Simulator, folder: Path) -> None:
    """Writes contact windows and transfer attempts over reference drives, one for each message size."""
    scenario = simulator.scenario
    origins = assign_origins(scenario, seed=0)
    contacts, attempts = [], []
    for at, size in enumerate(MESSAGE_LADDER_BYTES):
        rng = stream(0, "reference drive", at)
        # The first drive explores, as an untrained fleet does; the others drive as a trained one does.
        driver = FastestPath(scenario) if at else RandomTurns(scenario, rng)
        episode = Episode(simulator, random_demand(scenario, origins, rng), driver)
        data = rng.bytes(size)
        messages = [Message(vehicle, vehicle % 2 == 0, data) for vehicle in range(scenario.vehicles)]
        reference = Drive(episode.track, 0, simulator_seed(rng))
        carried = drive.carry(radio, site, messages, reference, record_contacts=True)
        names = ("drive", "vehicle", "start_s", "end_s", "rsu")
        contacts += [dict(zip(names, (at, *contact), strict=True)) for contact in carried.contacts]
        for attempt in carried.attempts:
            row = attempt._asdict()
            sent = messages[row.pop("message")]
            attempts.append(
                {"drive": at, "vehicle": sent.vehicle, "uplink": sent.uplink, "bytes": size, **row}
            )
    pq.write_table(pa.Table.from_pylist(contacts), folder / "contacts.parquet")
    pq.write_table(pa.Table.from_pylist(attempts), folder / "attempts.parquet")


def survey(radio: Radio, site: Site, folder: Path, frames: bool) -> None:
    """Writes the fate of beacons, and of single `frames`, at a ladder of distances out to the reach."""
    frames_a_rung = _FRAMES_A_RUNG if frames else 0
    distances_m = np.linspace(1, max(radio.reach_m, 2), _DISTANCE_RUNGS)
    sizes = [0, radio.chunk_bytes // 2, radio.chunk_bytes, radio.chunk_bytes]  # The last is a poll.
    longest_frame_s = 0.06  # Every try lost, after the longest backoffs.
    seconds = int(len(distances_m) * len(sizes) * frames_a_rung * longest_frame_s) + 60
    parked = np.zeros((seconds, len(distances_m), 2))
    parked[:, :, 0] = distances_m
    arrays = drive.call(
        site.program,
        radio,
        [np.zeros(2).tobytes(), parked.tobytes(), *map(bytes, sizes)],
        vehicles=len(distances_m),
        payloads=len(sizes),
        seed=1,
        record_contacts=True,
        survey_beacons=_BEACONS,
        survey_frames=frames_a_rung,
        survey_symbols=_BEACONS * (frames and radio.broadcast),
    )
    for (name, columns), array in zip(_TRACES.items(), arrays, strict=True):
        table = pa.table(dict(zip(columns, drive.rows(array, len(columns)).T, strict=True)))
        pq.write_table(table, folder / f"{name}.parquet")


def read_survey(folder: Path, broadcast: bool) -> drive.Traces:
    """The traces, as the replay program reads them."""

    def read(name: str) -> bytes:
        columns = pq.read_table(folder / f"{name}.parquet").columns
        return np.column_stack([column.to_numpy() for column in columns]).tobytes()

    return drive.Traces([read("beacons"), read("frames"), read("symbols") if broadcast else b""])
