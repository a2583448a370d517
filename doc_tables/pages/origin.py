"""The attackers of `fleetveil run paper_origin`, from the table of attacks in its report."""

from doc_tables.markdown import table
from doc_tables.summaries import Cells, summary

PAGE = "docs/origin.md"

# The file's name for each attacker, this page's, and what CPQ reports in its Appendix L.
_ATTACKERS = [
    ("known origins: the paper's", "CPQ's, with known origins", "69, 12 and 13"),
    ("known origins: matching", "Matching, with known origins", ""),
    ("known origins: contacts only", "Contacts only, with known origins", ""),
    ("shadow runs: the paper's", "CPQ's, with shadow runs", "91, 22 and 30"),
    ("shadow runs: matching", "Matching, with shadow runs", ""),
    ("shadow runs: contacts only", "Contacts only, with shadow runs", ""),
]
_SETTINGS = ["none", "ldp_fl ε=0.3", "cpq ε=0.3"]


def regions() -> dict[str, str]:
    attacks = summary("paper_origin_attacks")
    rows = []
    for in_file, name, reported in _ATTACKERS:
        # The file's first column, which names the setting, has no heading.
        found = [_found(attacks.where({"": setting}, attacker=in_file)) for setting in _SETTINGS]
        rows.append([name, *found, reported])
    header = ["attacker", "no privacy, %", "LDP-FL, %", "CPQ, %", "CPQ reports for these three, %"]
    controls = [_per_cent(row["shuffled control"]) for row in attacks.rows]
    return {"attackers": table(header, rows), "controls": f"{min(controls):.1f} to {max(controls):.1f}%"}


def _found(attack: Cells) -> str:
    [row] = attack.rows
    return f"{_per_cent(row['found']):.0f} ({row['95% interval'].replace('%', '')})"


def _per_cent(entry: str) -> float:
    return float(entry.removesuffix("%"))
