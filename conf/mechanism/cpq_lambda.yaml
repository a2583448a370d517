# As under `cpq`, but each vehicle takes the shared threshold only with probability λ.
name: cpq_lambda
# This is the privacy budget ε, for what `mechanism.unit` names. A smaller ε is more private.
epsilon: 1.0
# The budget covers one `parameter` of one upload, one whole `upload`, or all of a vehicle's uploads in the
# `run`. For the last two, the noise is calibrated so that the bound against the RSU meets it.
unit: parameter
# Each parameter of an update is clipped to plus or minus this radius r.
clip: 0.02
# The ε per upload and per run hold at this δ. For `gaussian`, so does the ε per parameter.
delta: 1.0e-05
# The group shares this many bits of each random threshold, and the rest are private (CPQ Appendix E).
shared_bits: 53
# Thresholds are shared among the whole `group`, as in CPQ, or only among the `roster` of vehicles that got
# the round's model.
pairing: group
# A vehicle uses the shared threshold with this probability λ, and otherwise a private one. A list gives
# each vehicle its own λ, and is repeated over the fleet. `best` picks the λ with the least error.
mixing: 0.75
