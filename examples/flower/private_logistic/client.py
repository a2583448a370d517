"""An ordinary ClientApp, but for its mod."""

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fleetveil.flower import PrivacyMod

from . import task

app = ClientApp(mods=[PrivacyMod(task.PLAN)])


@app.train()
def train(message: Message, context: Context) -> Message:
    features, labels = task.examples(int(context.node_config["fleetveil-member"]))
    model = task.fit(message.content.array_records["arrays"], features, labels)
    return Message(RecordDict({"arrays": model}), reply_to=message)
