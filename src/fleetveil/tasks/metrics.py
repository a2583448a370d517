"""The metrics of every task."""

from fleetveil.metric import Metric

VALIDATION_SCORE = Metric(
    "validation_score",
    "validation score",
    better="higher",
    shown_in=("tuning",),
    note="The score is the last model's, on data that neither training nor testing sees.",
    source="training.validation.score",
    column=61,
)

TASK_METRICS: tuple[Metric, ...] = (
    VALIDATION_SCORE,
    Metric(
        "non_finite_updates",
        "updates that were not finite",
        format="{:,.0f}",
        better="lower",
        shown_in=(),
        over_rounds="sum",
        column=60,
        at_least=0,
    ),
)
