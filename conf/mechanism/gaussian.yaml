# The least Gaussian noise that gives (ε_p, δ), by the analytic calibration of Balle and Wang (2018).
name: gaussian
# The budget, for one `unit`.
epsilon: 1.0
# `parameter`, `upload` or `run`. For the last two, the noise is calibrated against the RSU at (ε, δ).
unit: parameter
# Radius r: each parameter is clipped to within r of the global model's.
clip: 0.02
# δ per upload and per run, and for `gaussian` per parameter too.
delta: 1.0e-05
# The noise's standard deviation, to set it outright. `epsilon` and `unit` then do not apply.
sigma: null
