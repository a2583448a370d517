"""The words for the parties of a sweep in which nothing drives."""

import re

from fleetveil.report.results import SweepResult

_WITHOUT_DRIVING = {
    "An RSU": "A server",
    "an RSU": "a server",
    "RSU": "server",
    "Vehicle": "Client",
    "vehicle": "client",
}
_PARTY = re.compile(rf"\b(?:{'|'.join(_WITHOUT_DRIVING)})(?=s?\b)")


def named_for(sweep: SweepResult, text: str) -> str:
    """Return a sentence on vehicles and RSUs as one on clients and a server, if no cell drives.

    A mechanism's note is stored with its account, which cells of any task share, so it is reworded here.
    """
    if any(cell.drives for cell in sweep.finished_cells):
        return text
    return _PARTY.sub(lambda match: _WITHOUT_DRIVING[match[0]], text)
