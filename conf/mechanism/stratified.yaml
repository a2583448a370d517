# Each vehicle's threshold lies in its own slice of [0, 1). It beats pairs when updates share a drift.
name: stratified
# Privacy budget ε for one `mechanism.unit`.
epsilon: 1.0
# What the budget ε covers: a `parameter`, or an `upload` or the `run`, calibrated against the RSU.
unit: parameter
# Clipping radius r: each parameter is clipped to within r of the global model's.
clip: 0.02
# Probability δ with which an ε per upload or per run may fail, and for `gaussian` one per parameter.
delta: 1.0e-05
# Number of each threshold's bits that the group shares. The rest are private (CPQ Appendix E).
shared_bits: 53
# Who shares thresholds: the whole `group`, as in CPQ, or the `roster` of those who got the model.
pairing: group
# Chance λ of using the shared threshold; a list, repeated over vehicles; or `best` for least error.
mixing: 0.75
