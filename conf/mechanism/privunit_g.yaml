# Each vehicle sends a Gaussian vector that tends to point along its whole update, with a pure ε.
name: privunit_g
# This is the privacy budget ε, for what `mechanism.unit` names. A smaller ε is more private.
epsilon: 3.0
# The budget covers one `upload`, or all of a vehicle's uploads in the `run`.
unit: run
# The whole update is clipped to this Euclidean norm C.
clip: 1.0
# Every proven ε holds at this δ.
delta: 1.0e-05
