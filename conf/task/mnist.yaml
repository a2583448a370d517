# Handwritten digits, or any data in MNIST's four files: logistic regression on Coates features.
name: mnist
# Path of the data set's archive or folder. Default: its copy in `FLEETVEIL_DATA`, or else a download.
# data: null
# How the training rows are shared out: `dirichlet` label skew, `iid`, `pathological`, `quantity` skew or
# `feature` skew.
partition: dirichlet
# Dirichlet concentration α of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.5
# Classes that each client holds under the `pathological` partition.
classes_per_client: 2
# Noise of the `feature` partition. Client i of N adds Gaussian noise whose standard deviation is i/N times
# this to its features.
feature_noise: 1.0
# Number of k-means centroids in the dictionary of image patches.
centroids: 256
# Regions on each side of the grid over which the centroids' activations are summed.
pools: 2
# Number of principal components that are kept as the model's features.
components: 128
