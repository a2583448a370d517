"""The schema, sweeps, keys, the store, and one thin entry for each workflow stage."""
