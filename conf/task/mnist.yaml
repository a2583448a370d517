# Handwritten digits, or any data in MNIST's four files: logistic regression on Coates features.
name: mnist
# The data set is read from this archive or folder. With `null`, it is the copy in `FLEETVEIL_DATA`, or else
# a download.
# data: null
# The training rows are shared out among the clients by this rule: `dirichlet`, `iid`, `pathological`,
# `quantity` or `feature`.
partition: dirichlet
# The `dirichlet` and `quantity` partitions draw the clients' shares with this concentration α. A smaller α
# makes the clients differ more.
alpha: 0.5
# Under the `pathological` partition, each client holds this many classes.
classes_per_client: 2
# Under the `feature` partition, client i of N adds Gaussian noise to its features, with a standard
# deviation of i/N times this.
feature_noise: 1.0
# The image features compare each patch with this many k-means centroids.
centroids: 256
# The image features are summed over a grid with this many regions on each side.
pools: 2
# The model reads this many principal components of the image features.
components: 128
