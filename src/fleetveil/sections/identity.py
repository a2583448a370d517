"""What the report says about the identity attack."""

from collections.abc import Iterator

from fleetveil.attacks.identity import Identity
from fleetveil.report import parties
from fleetveil.report.blocks import Paragraph
from fleetveil.report.results import Series, SweepResult
from fleetveil.sections.attacks import ATTACK_EXPLANATIONS, SECRETS


@SECRETS.add
def senders(series: Series) -> Iterator[str]:
    if series.attack == Identity.name:
        yield "senders"


@ATTACK_EXPLANATIONS.add
def explanation(sweep: SweepResult) -> Iterator[Paragraph]:
    if any(Identity.name in series.attacks for series in sweep.series):
        text = (
            "The RSU learns on the first rounds, whose senders it knows, "
            "and then names the sender of each later upload within its group. "
            "It sees no envelope, sample count or order, which assumes rotating pseudonyms: "
            "a signed upload names its sender outright. "
            "The best of the identity study's five classifiers is chosen on the first rounds alone. "
            "The <i>adaptive</i> attacker averages over rounds, matches uploads one to one, "
            "and reads their norms. "
            "The control shuffles the labels. "
            "Advantage is 0 at chance and 1 for a perfect attack. "
            "An attack that fails proves no privacy."
        )
        yield Paragraph(parties.named_for(sweep, text))
