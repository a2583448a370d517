# The whole update clipped to a norm of C, with Gaussian noise of σC on each parameter.
name: clip_noise
# Radius C of the ball. `null` leaves the update unclipped, and the noise is then σ itself.
clip: 1.0
# σ; 0 adds no noise. With `epsilon`, calibration chooses it.
sigma: 0.1
# The budget for one `unit`, to calibrate σ to.
epsilon: null
# `upload` or `run`.
unit: run
# δ of every bound.
delta: 1.0e-05
