# One trusted aggregator reads the clipped updates, and adds discrete Gaussian noise to their sum.
name: central
# Radius of the Euclidean ball that the whole update is clipped to.
clip: 1.0
# Privacy budget ε for one `mechanism.unit`, which one aggregator's noise keeps alone.
epsilon: 3.0
# What the budget ε covers: one `upload` or the whole `run`.
unit: run
# Probability δ with which each proven ε may fail.
delta: 1.0e-05
# Number of uploads below which the aggregators refuse a round. No ε depends on it.
least_heard: 3
