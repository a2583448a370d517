"""The settings of the sweeps `unlinked` and `unlinked_city`, which two pages report."""

from doc_tables.summaries import Cells

CONTACTS = "tracking_origin_by_contacts_accuracy"
PAYLOADS = "tracking_origin_by_payloads_accuracy"
BOTH = "tracking_origin_by_both_accuracy"

NONE = "None"
ALL = "All three"
_DEFENCES = {
    NONE: (),
    "Pseudonyms": ("pseudonyms",),
    "Relay": ("relay",),
    "Discretion": ("discreet",),
    ALL: ("pseudonyms", "relay", "discreet"),
}
SETTINGS = tuple(_DEFENCES)


def with_defences(cells: Cells, setting: str) -> Cells:
    """Return the cells of one of the `SETTINGS`."""
    turned_on = _DEFENCES[setting]
    return cells.where({f"defence.{name}": str(name in turned_on).lower() for name in _DEFENCES[ALL]})
