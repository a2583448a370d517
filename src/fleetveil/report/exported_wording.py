"""A table as its CSV file has it. Users' scripts select by its heads and its rows' labels, so they stay."""

from fleetveil.report.blocks import Entry, Table, as_entry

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


def csv_rows(table: Table) -> list[list[object]]:
    """Return the heads and then the rows. What entries add to the file follows the table's own columns."""
    rows = [[as_entry(entry) for entry in row] for row in table.rows]
    heads = [_csv_text(as_entry(head)) for head in table.heads]
    added_columns = dict.fromkeys(
        (column, suffix) for column in range(len(heads)) for row in rows for suffix in row[column].added
    )
    added_heads = [f"{heads[column]}: {suffix}".removeprefix(": ") for column, suffix in added_columns]
    exported: list[list[object]] = [[*heads, *added_heads]]
    for row in rows:
        added = [row[column].added.get(suffix) for column, suffix in added_columns]
        exported.append([*map(_csv_text, row), *added])
    return exported


def _csv_text(entry: Entry) -> str:
    if entry.in_csv is not None:
        return entry.in_csv
    return _EXPORTED_BY_SHOWN.get(entry.text, entry.text)
