# One unbiased bit a parameter, from each vehicle's own randomness.
name: ldp_fl
# The budget, for one `unit`.
epsilon: 1.0
# `parameter`, `upload` or `run`. For the last two, the noise is calibrated against the RSU at (ε, δ).
unit: parameter
# Radius r: each parameter is clipped to within r of the global model's.
clip: 0.02
# δ per upload and per run, and for `gaussian` per parameter too.
delta: 1.0e-05
