"""What the attackers of `fleetveil run paper_origin` find."""

from doc_tables.markdown import table
from doc_tables.summaries import summary

PAGE = "docs/origin.md"

# Each attacker's column in the summary, its name on the page, and what CPQ reports in its Appendix L.
_ATTACKERS = [
    ("origin_accuracy", "CPQ's, with known origins", "69, 12 and 13"),
    ("origin_known_matching_accuracy", "Matching, with known origins", ""),
    ("origin_known_contacts_accuracy", "Contacts only, with known origins", ""),
    ("origin_shadow_accuracy", "CPQ's, with shadow runs", "91, 22 and 30"),
    ("origin_shadow_matching_accuracy", "Matching, with shadow runs", ""),
    ("origin_shadow_contacts_accuracy", "Contacts only, with shadow runs", ""),
]


def regions() -> dict[str, str]:
    settings = [summary("paper_origin").where(mechanism=name) for name in ("none", "ldp_fl", "cpq")]
    rows = []
    for column, name, reported in _ATTACKERS:
        found = [f"{cells.estimate(column).times(100):.0f}" for cells in settings]
        rows.append([name, *found, reported])
    header = ["attacker", "no privacy, %", "LDP-FL, %", "CPQ, %", "CPQ reports for these three, %"]
    controls = [100 * cells.mean("origin_shuffled_accuracy") for cells in settings]
    return {"attackers": table(header, rows), "controls": f"{min(controls):.0f} to {max(controls):.0f}%"}
