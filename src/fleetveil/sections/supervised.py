"""What the report says about the supervised tasks."""

from collections.abc import Iterator

from fleetveil.report.results import SweepResult
from fleetveil.sections.privacy import ASSUMPTIONS
from fleetveil.tasks.supervised.metrics import BALANCED_ACCURACY


@ASSUMPTIONS.add
def taken_as_public(sweep: SweepResult) -> Iterator[str]:
    if sweep.evaluates(BALANCED_ACCURACY):
        yield (
            "<b>Taken as public:</b> each client's number of rows, and the feature scaling or dictionary, "
            "which is fitted on the pooled training data."
        )
