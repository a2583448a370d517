# The mean update, taken as a step of SGD with momentum.
name: fedavgm
# Learning rate of the server's optimiser.
# learning_rate: 1.0
# Momentum of the server's optimiser.
momentum: 0.9
