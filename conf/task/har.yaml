# Six activities from 561 inertial features (UCI HAR), with the identity study's MLP.
name: har
# Path of the data set's archive or folder. Default: its copy in `FLEETVEIL_DATA`, or else a download.
# data: null
# How the training rows are shared out: `dirichlet` label skew, `iid`, `pathological`, `quantity` skew,
# `feature` skew, or by the real `subject`.
partition: dirichlet
# Dirichlet concentration α of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.3
# Classes that each client holds under the `pathological` partition.
classes_per_client: 2
# Noise of the `feature` partition. Client i of N adds Gaussian noise whose standard deviation is i/N times
# this to its features.
feature_noise: 1.0
# Widths of the hidden layers, each with LayerNorm, ReLU and dropout.
# hidden: [256, 128]
# Probability that dropout silences a unit of a hidden layer.
dropout: 0.3
# Passes that a client makes over its own rows in each round.
epochs: 5
# Rows in each step of local SGD.
batch: 32
# Learning rate of local SGD.
# learning_rate: 0.01
# Momentum of local SGD. It starts from rest in each round.
momentum: 0.9
