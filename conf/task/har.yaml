# Six activities from 561 inertial features (UCI HAR), with the identity paper's MLP.
name: har
# The data's path. Default: its copy in the folder `FLEETVEIL_DATA`, or else a download.
# data: null
# `dirichlet` label skew, `iid`, `pathological`, `quantity` skew, `feature` skew, or by real `subject`.
partition: dirichlet
# Dirichlet concentration of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.3
# For the `pathological` partition.
classes_per_client: 2
# For the `feature` partition: client i of N adds Gaussian noise of i/N times this to its features.
feature_noise: 1.0
# Widths of the hidden layers, each with LayerNorm, ReLU and dropout.
# hidden: [256, 128]
# After each hidden layer.
dropout: 0.3
# Local epochs a round.
epochs: 5
# Rows a step.
batch: 32
# Of local SGD.
# learning_rate: 0.01
# Of local SGD. It starts from rest in each round.
momentum: 0.9
