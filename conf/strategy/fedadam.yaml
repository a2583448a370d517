# The mean update, taken as a step of Adam with Flower's bias correction, which Reddi et al. lack.
name: fedadam
# Learning rate of the server's optimiser.
# learning_rate: 0.01
# Decay β₁ of the optimiser's first moment.
beta_1: 0.9
# Decay β₂ of the optimiser's second moment.
beta_2: 0.99
# Constant τ that is added to the root of the second moment, which divides the step.
tau: 0.001
