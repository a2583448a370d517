"""Averages the decoded uploads, and tests on data of its own."""

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

from fleetveil.flower import PrivacyStrategy

from . import task

app = ServerApp()


def evaluate(server_round: int, model: ArrayRecord) -> MetricRecord:
    features, labels = task.examples(shard=task.CLIENTS)  # No client has this shard.
    return MetricRecord({"accuracy": task.accuracy(model, features, labels)})


@app.main()
def main(grid: Grid, context: Context) -> None:
    rounds = int(context.run_config["rounds"])
    model = task.initial_model()
    result = PrivacyStrategy(task.PLAN).start(grid, model, num_rounds=rounds, evaluate_fn=evaluate)
    epsilon = task.PLAN.epsilon(task.PLAN.parameters(model), rounds)
    accuracy = result.evaluate_metrics_serverapp[rounds]["accuracy"]
    print(f"After {rounds} rounds: accuracy {accuracy}, proven epsilon {epsilon}", flush=True)
