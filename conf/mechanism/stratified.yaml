# Each vehicle's threshold lies in its own slice of [0, 1). It beats pairs when updates share a drift.
name: stratified
# The budget, for one `unit`.
epsilon: 1.0
# `parameter`, `upload` or `run`. For the last two, the noise is calibrated against the RSU at (ε, δ).
unit: parameter
# Radius r: each parameter is clipped to within r of the global model's.
clip: 0.02
# δ per upload and per run, and for `gaussian` per parameter too.
delta: 1.0e-05
# Bits of each shared threshold. The rest are private, which is the exact rule of CPQ Appendix E.
shared_bits: 53
# Among the whole `group`, as in the paper, or only the `roster` of those who got the round's model.
pairing: group
# λ from 0 to 1; a list, repeated over the vehicles; or `best`, for the least error at the budget.
mixing: 0.75
