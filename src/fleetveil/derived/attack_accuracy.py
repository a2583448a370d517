"""The accuracy of a cell's strongest attacker, whichever attack it ran."""

from fleetveil.attacks.metrics import ATTACK_ACCURACY
from fleetveil.report.cell import CellResult, derives


@derives(ATTACK_ACCURACY)
def attack_accuracy(cell: CellResult) -> float | None:
    accuracies = []
    for scores in cell.read("attacks").values():
        # An attack that names no attackers is its own. A number is an accuracy only beside its chance.
        for own_scores in scores.get("attackers", {"": scores}).values():
            if "accuracy" in own_scores and "chance" in scores:
                accuracies.append(own_scores["accuracy"])
    return max(accuracies, default=None)
