"""The proven bounds at ε = 1 per parameter from the sweep `paper_v2i`, and what each observer found."""

from doc_tables.defences import ALL, BOTH, CONTACTS, NONE, PAYLOADS, with_defences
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
    return {"bounds": table(["mechanism", *_BOUNDS], rows), "observers": _observers()}


def _observers() -> str:
    one_bit = summary("unlinked").where(mechanism="ldp_fl")
    city = summary("unlinked_city")

    def found(setting: str, column: str) -> list[str]:
        return [f"{with_defences(cells, setting).mean(column):.0%}" for cells in (one_bit, city)]

    not_attacked = "Not attacked"
    reader = summary("city").where(mechanism="split", epsilon=3).mean("origin_reader_accuracy")
    rows = [
        [
            "The RSU, with no defence",
            "Contacts under lasting names, and every payload that is not encrypted",
            "`eps_run` for the payloads. Nothing for the contacts",
            found(NONE, BOTH)[0],
            found(NONE, CONTACTS)[1],
        ],
        [
            "The RSU's operator, with all three",
            "Contacts under pseudonyms, ciphertexts of one size, and the models",
            "`eps_run` for the models. Nothing for the contacts",
            *found(ALL, CONTACTS),
        ],
        [
            "An aggregator, with all three",
            "Shuffled payloads. Under `split`, one share of each, and its pseudonym",
            "`eps_run`, and `eps_run_shuffled` where it applies. Under `central`, nothing",
            *found(ALL, PAYLOADS),
        ],
        [
            "The operator with that aggregator",
            "Each contact with its payload or share",
            "`eps_run` for the payloads, except under `central`. Nothing for the contacts",
            *found(ALL, BOTH),
        ],
        [
            "The authority of the pseudonyms",
            "Who has each pseudonym, and no message",
            "It gets nothing that depends on an update",
            not_attacked,
            not_attacked,
        ],
        [
            "The operator, that aggregator and the authority",
            "Each contact with its payload or share, under lasting names. That is discretion alone",
            "`eps_run` for the payloads, except under `central`. Nothing for the contacts",
            *found("Discretion", BOTH),
        ],
        ["Both aggregators of `split`", "Every clipped update", "Nothing", "Does not apply", not_attacked],
        ["A peer", "The models, and the group's secret", "`eps_run_peer`", not_attacked, not_attacked],
        [
            "A reader of the models",
            "The models",
            "`eps_run`, or the smaller `eps_run_reader`",
            not_attacked,
            f"{reader:.0%}",
        ],
    ]
    header = ["observer", "what it sees", "what is proven against it", "origins found", "home zones found"]
    return table(header, rows)
