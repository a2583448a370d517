"""The report's section that sets each view's measured lower bound on ε beside its proven upper bound."""

import math
from collections.abc import Iterator

from markupsafe import escape

from fleetveil.privacy.accounting import epsilon_text, lower_text
from fleetveil.report.blocks import Block, Paragraph, Section, Table
from fleetveil.report.general import SECTIONS
from fleetveil.report.results import SweepResult

_HEADS = ["", "output alone", "with the partner's", "to a peer", "to the RSU", "δ", "confidence"]
_EXPLANATION = Paragraph(
    "ε of one parameter. "
    "The lower bound is measured on the real encoder, with the two inputs that are easiest to tell apart; "
    "the upper bound is proven. "
    "A lower bound cannot exceed about the logarithm of the number of trials."
)


@SECTIONS.add
def audits(sweep: SweepResult) -> Iterator[Section]:
    rows = []
    violated = []
    for series in sweep.series:
        audit = series.first.read("privacy")["audit"]
        if not audit:
            continue
        views = [_between(view["lower"], float(view["proven"])) for view in audit["views"].values()]
        rows.append([series.label, *views, f"{audit['delta']:g}", f"{audit['confidence']:.1%}"])
        if audit.get("violated"):
            violated.append(series.label)
    if not rows:
        return
    blocks: list[Block] = [Table("audits", _HEADS, rows), _EXPLANATION]
    if violated:
        warning = (
            f"For {escape(', '.join(violated))} a lower bound is above the proven one. "
            "The encoder does not keep its claim: trust none of its ε."
        )
        blocks.append(Paragraph(warning, "warning"))
    yield Section(100, "Audit", blocks)


def _between(measured: float, proven: float) -> str:
    if math.isinf(proven):
        return f"{lower_text(measured)} ≤ ε, no bound"
    return f"{lower_text(measured)} ≤ ε ≤ {epsilon_text(proven)}"
