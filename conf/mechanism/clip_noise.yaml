# The whole update clipped to a norm of C, with Gaussian noise of σC on each parameter.
name: clip_noise
# Radius C of the ball that the update is clipped to. `null` does not clip, and the noise is then σ.
clip: 1.0
# Noise multiplier σ, of which 0 adds no noise. With `mechanism.epsilon`, calibration chooses it.
sigma: 0.1
# Privacy budget ε for one `mechanism.unit`, to which the noise multiplier σ is calibrated.
epsilon: null
# What the budget ε covers: one `upload` or the whole `run`.
unit: run
# Probability δ with which each proven ε may fail.
delta: 1.0e-05
