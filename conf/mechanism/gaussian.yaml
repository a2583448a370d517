# The least Gaussian noise that gives (ε_p, δ), by the analytic calibration of Balle and Wang (2018).
name: gaussian
# Privacy budget ε for one `mechanism.unit`.
epsilon: 1.0
# What the budget ε covers: a `parameter`, or an `upload` or the `run`, calibrated against the RSU.
unit: parameter
# Clipping radius r: each parameter is clipped to within r of the global model's.
clip: 0.02
# Probability δ with which an ε per upload or per run may fail, and for `gaussian` one per parameter.
delta: 1.0e-05
# Standard deviation of the noise, set outright in place of `mechanism.epsilon` and `mechanism.unit`.
sigma: null
