"""The proven bounds at ε = 1 per parameter, from the sweep `paper_v2i`."""

from doc_tables.markdown import table
from doc_tables.summaries import summary
from fleetveil.privacy.accounting import epsilon_text

PAGE = "docs/privacy.md"

_BOUNDS = {"ε_S": "eps_pair", "ε_C": "eps_peer", "ε per upload": "eps_upload", "ε per run": "eps_run"}


def regions() -> dict[str, str]:
    sweep = summary("paper_v2i")
    rows = []
    for mechanism in ("ldp_fl", "laplace", "gaussian", "cpq", "cpq_lambda"):
        cells = sweep.where(mechanism=mechanism)
        weakest = [max(cells.estimate(column).values) for column in _BOUNDS.values()]
        rows.append([f"`{mechanism}`", *map(epsilon_text, weakest)])
    return {"bounds": table(["mechanism", *_BOUNDS], rows)}
