"""The results of `fleetveil run unlinked` and `fleetveil run unlinked_city`."""

from doc_tables.markdown import table
from fleetveil.privacy.accounting import epsilon_text
from fleetveil.privacy.shuffling import clones

PAGE = "docs/defences.md"


def regions() -> dict[str, str]:
    return {"shuffling": _shuffling()}


def _shuffling() -> str:
    local_epsilons = (1, 2, 3)
    rows = [
        [f"{batch:,}", *(epsilon_text(clones(batch, local).epsilon(1e-6)) for local in local_epsilons)]
        for batch in (50, 200, 1000)
    ]
    return table(["uploads in the batch", *(f"from ε = {local}" for local in local_epsilons)], rows)
