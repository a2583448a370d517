"""The metrics of a supervised task."""

from fleetveil.metric import Metric

BALANCED_ACCURACY = Metric(
    "balanced_accuracy", "balanced accuracy", format="{:.1%}", better="higher", shown_in=(), column=53
)

SUPERVISED_METRICS: tuple[Metric, ...] = (
    Metric(
        "accuracy",
        "accuracy",
        format="{:.1%}",
        better="higher",
        shown_in=("overview", "trade_off", "paired", "learning", "bars"),
        column=13,
    ),
    BALANCED_ACCURACY,
    Metric(
        "ensemble_accuracy",
        "accuracy of the groups' vote",
        format="{:.1%}",
        better="higher",
        shown_in=(),
        note=(
            "In an ensemble, accuracy is that of each client's own group's model. "
            "The vote averages the groups' probabilities, and no client holds it."
        ),
        column=54,
    ),
)
