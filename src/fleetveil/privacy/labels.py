"""How tables and figures name the mechanisms and their settings."""

# The mechanism that the others are set against. It is drawn in black.
REFERENCE_MECHANISM = "none"

# The baselines that do not federate. The others are measured against them too, but neither is recommended.
LOCAL_ONLY = "local_only"
CENTRALISED = "centralised"
YARDSTICKS = (REFERENCE_MECHANISM, LOCAL_ONLY, CENTRALISED)

# The settings that say how private a mechanism is. When one of them is given, the other is null.
PRIVACY_SETTINGS = ("mechanism.epsilon", "mechanism.sigma")

# What a mechanism's ε takes on trust. It follows the ε in every label, lest that pass for a local one.
TRUST = {
    "central": "(trusted aggregator)",
    "central_adaptive": "(trusted aggregator)",
    "central_sampled": "(trusted aggregator)",
    "split": "(one honest aggregator)",
}

SYMBOLS = {
    "mechanism.epsilon": "ε",
    "mechanism.mixing": "λ",
    "mechanism.sigma": "σ",
    "mechanism.rotation": "γ",
}
