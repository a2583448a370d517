"""What the mod and the strategy read and write in Flower's messages."""

from flwr.app import ArrayRecord, RecordDict

from fleetveil.errors import InputError

HEADER = "fleetveil"  # The record that holds the plan's terms, the round and the member number.
PAYLOAD = "fleetveil.payload"  # The record that holds the mechanism's bytes.
MEMBER = "fleetveil-member"  # A key of a node's config.


def arrays_in(content: RecordDict) -> tuple[str, ArrayRecord]:
    """Return the name and the arrays of the one model in a train message."""
    if len(content.array_records) != 1:
        raise InputError(f"A train message must hold one ArrayRecord, not {len(content.array_records)}.")
    [(name, record)] = content.array_records.items()
    return name, record
