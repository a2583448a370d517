# CIFAR-10, from its binary version: logistic regression on Coates features.
name: cifar10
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
centroids: 512
# Activations are summed over a grid of this many regions a side.
pools: 3
# Principal components that are kept.
components: 384
