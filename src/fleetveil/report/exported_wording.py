"""The words in exported tables that differ from the page's. Users' scripts select by them, so they stay."""

from fleetveil.report.blocks import Table

_EXPORTED_BY_SHOWN = {
    "ε per parameter": "ε a parameter",
    "ε per upload": "ε an upload",
    "ε per run": "ε the run",
    "ε per run, against a peer": "ε the run, against a peer",
    "ε per run, zero-out": "ε the run, zero-out",
    "ε per run, all stages": "ε the run, all stages",
    "bits per parameter": "bits a parameter",
    "known origins: CPQ's": "known origins: the paper's",
    "shadow runs: CPQ's": "shadow runs: the paper's",
    "the identity study's best of five": "the paper's best of five",
}


def as_exported(table: Table) -> Table:
    """Return the table in the words of its CSV and LaTeX files."""
    return Table(table.name, _reworded(table.heads), [_reworded(row) for row in table.rows])


def _reworded(texts: list[str]) -> list[str]:
    return [_EXPORTED_BY_SHOWN.get(text, text) for text in texts]
