# Handwritten digits, or any data in MNIST's four files: logistic regression on Coates features.
name: mnist
# The data's path. Default: its copy in the folder `FLEETVEIL_DATA`, or else a download.
# data: null
# `dirichlet` label skew, `iid`, `pathological`, `quantity` skew or `feature` skew.
partition: dirichlet
# Dirichlet concentration of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.5
# For the `pathological` partition.
classes_per_client: 2
# For the `feature` partition: client i of N adds Gaussian noise of i/N times this to its features.
feature_noise: 1.0
# Of the dictionary of patches.
centroids: 256
# Activations are summed over a grid of this many regions a side.
pools: 2
# Principal components that are kept.
components: 128
