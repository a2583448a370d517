"""What the aggregator behind the relay saw: the models, and each round's payloads in a random order."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fleetveil.federation import rsu_log, transfers
from fleetveil.federation.group import Group
from fleetveil.federation.relay import AGGREGATOR
from fleetveil.federation.rsu_log import Log
from fleetveil.privacy.protocol import Upload

_FOLDER = "batch_log"


def write(operator_log: Path, group: Group, model: np.ndarray) -> None:
    """Add the current round to the aggregator's log, which has the form of the RSU's and no contacts."""
    aggregator = group.parties[AGGREGATOR]
    opened = replace(aggregator, inbox={Upload.name: aggregator.inbox.get(Upload.name, {})})
    rsu_log.write(operator_log.with_name(_FOLDER), opened, model, transfers.table([]))


def beside(operator_log: Log) -> Log:
    """Return the aggregator's log of the run with this RSU's log. Its senders are places in a batch."""
    return Log(operator_log.folder.with_name(_FOLDER))
