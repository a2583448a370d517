"""What `fleetveil run leaks` and `fleetveil run poisoning` find."""

from doc_tables.markdown import table
from doc_tables.summaries import summary
from fleetveil.privacy.accounting import epsilon_text

PAGE = "docs/attacks.md"

# Each row's words, the number of images that a client holds, the column, and its format.
_LEAKS = [
    ("Accuracy, with 50 images a client", 50, "accuracy", ".0%"),
    ("Membership AUC", 50, "membership_auc", ".3f"),
    ("The control's AUC", 50, "membership_control_auc", ".3f"),
    ("The most AUC that the ε allows", 50, "membership_allowed_auc", ".3f"),
    ("TPR at 1% false positives", 50, "membership_tpr", ".1%"),
    ("The control's TPR", 50, "membership_control_tpr", ".1%"),
    ("The most TPR that the ε allows", 50, "membership_allowed_tpr", ".1%"),
    ("Inversion error, with 50 images a client", 50, "inversion_error", ".2f"),
    ("The control's error, with 50 images", 50, "inversion_control_error", ".2f"),
    ("Inversion error, with one image a client", 1, "inversion_error", ".2f"),
    ("The control's error, with one image", 1, "inversion_control_error", ".2f"),
]
_STRATEGIES = ("fedavg", "fedmedian", "fedtrimmedavg", "krum", "bulyan")
_MECHANISMS = {
    "ldp_fl": "ε = 3 per parameter",
    "clip_noise": "ε = 100 per run",
    "skellam": "ε = 100 per run",
    "split": "ε = 100 per run",
}
_POISONINGS = {
    "nobody poisons": {"federation.poisoners": 0},
    "`label_flip`": {"federation.poisoners": 0.2, "federation.poisoning": "label_flip"},
    "`worst_payload`": {"federation.poisoners": 0.2, "federation.poisoning": "worst_payload"},
}


def regions() -> dict[str, str]:
    return {"leaks": _leaks(), "poisoning": _poisoning(), "sybils": _sybils()}


def _leaks() -> str:
    rows = []
    for words, images, column, pattern in _LEAKS:
        cells = summary("leaks").where({"task.most_rows": images})
        estimates = [cells.where(mechanism=name).estimate(column) for name in ("none", "central")]
        rows.append([words, *(format(estimate, pattern) for estimate in estimates)])
    return table(["quantity", "no privacy", "`central`, ε = 1 per run"], rows)


def _poisoning() -> str:
    sweep = summary("poisoning")
    defences = {f"`strategy={name}`": sweep.where(mechanism="none", strategy=name) for name in _STRATEGIES}
    for name, budget in _MECHANISMS.items():
        defences[f"`mechanism={name}`, {budget}"] = sweep.where(mechanism=name)
    rows = []
    for defence, cells in defences.items():
        estimates = [cells.where(poisoning).estimate("accuracy") for poisoning in _POISONINGS.values()]
        rows.append([defence, *(f"{estimate.times(100):.0f}" for estimate in estimates)])
    return table(["setting", *_POISONINGS], rows)


def _sybils() -> str:
    cells = summary("poisoning").where({"federation.poisoning": "sybil"})
    return epsilon_text(max(cells.estimate("eps_run").values))
