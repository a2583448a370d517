# Rebuilds a client's rows from its first update, and is scored against a guess of the mean row.
name: inversion
# The attacker sees what the `rsu` decodes, what one `aggregator` holds, or only the global models, as a
# `reader` does.
observer: rsu
# At most this many honest clients are attacked, and their scores are pooled.
targets: 10
# The attacker rebuilds at most this many of each target's rows.
rebuilt_rows: 4
# Gradient matching searches for this many steps.
steps: 200
