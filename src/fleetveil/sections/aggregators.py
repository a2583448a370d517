"""The report's section on the mechanisms whose aggregators add the noise, and its remark on their trust."""

from collections.abc import Iterator

from fleetveil.privacy.aggregators.metrics import NOISE_DEVIATION
from fleetveil.privacy.metrics import EPS_RUN_AGGREGATOR, ROUNDS_RELEASED
from fleetveil.privacy.secure.metrics import BACKHAUL_BYTES
from fleetveil.report import tables
from fleetveil.report.blocks import Paragraph, Section
from fleetveil.report.general import OVERVIEW_REMARKS, SECTIONS
from fleetveil.report.results import Series, SweepResult
from fleetveil.sections.privacy import notes_of_mechanisms

_COLUMNS = (NOISE_DEVIATION, ROUNDS_RELEASED, BACKHAUL_BYTES)
_EXPLANATION = Paragraph(
    "The noise is the standard deviation on each parameter of a round's sum, however many were heard. "
    "A round is released if the aggregators heard enough clients; otherwise the model stays. "
    "By wire go a round's uploads, to each aggregator, and their answers."
)


def _with_aggregators(sweep: SweepResult) -> list[Series]:
    return [series for series in sweep.series if series.has(EPS_RUN_AGGREGATOR)]


@SECTIONS.add
def aggregators(sweep: SweepResult) -> Iterator[Section]:
    series = _with_aggregators(sweep)
    if series:
        caption = "What the aggregators add, release and exchange."
        table = tables.of_metrics("aggregators", series, _COLUMNS, caption=caption)
        yield Section(85, "Aggregators", [table, _EXPLANATION])


@OVERVIEW_REMARKS.add
def whom_each_epsilon_trusts(sweep: SweepResult) -> Iterator[str]:
    notes = notes_of_mechanisms(sweep, _with_aggregators(sweep))
    if notes:
        yield " ".join([*notes, "A local mechanism's ε, in contrast, needs no trust in any aggregator."])
