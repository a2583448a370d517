"""The accuracy of a cell's strongest attacker, whichever attack it ran."""

from fleetveil.attacks.attack import attackers_in
from fleetveil.attacks.metrics import ATTACK_ACCURACY
from fleetveil.report.cell import CellResult, derives


@derives(ATTACK_ACCURACY)
def attack_accuracy(cell: CellResult) -> float | None:
    attackers = attackers_in(cell.read("attacks"))
    return max((scores["accuracy"] for scores in attackers.values()), default=None)
