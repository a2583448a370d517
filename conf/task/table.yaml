# Your own CSV, TSV or Parquet table, classified by an MLP.
name: table
# A file, or a folder of files with the same columns.
# data: null
# The table's own `client`s; or `dirichlet`, `iid`, `pathological`, `quantity` or `feature` over all rows.
partition: client
# Dirichlet concentration of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.3
# For the `pathological` partition.
classes_per_client: 2
# For the `feature` partition: client i of N adds Gaussian noise of i/N times this to its features.
feature_noise: 1.0
# Widths of the hidden layers, each with LayerNorm, ReLU and dropout.
# hidden: [64, 32]
# After each hidden layer.
dropout: 0.3
# Local epochs a round.
epochs: 1
# Rows a step.
batch: 32
# Of local SGD.
# learning_rate: 0.01
# Of local SGD. It starts from rest in each round.
momentum: 0.9
# The column to predict.
label: label
# The column that names each row's client. Default: a client for each file.
client: null
# A column of numbers or ISO times to order the rows by. Default: they are in order.
time: null
# Columns that are no features. Columns of text are left out anyway.
ignore: []
# Columns to use as one indicator for each of their values.
categories: []
# The decimal mark. `auto` refuses a file in which it could be either.
decimal: auto
# Of each client's blocks.
validation_share: 0.1
# Of each client's blocks.
test_share: 0.2
# Consecutive rows that go to the same part. 1 suits rows that have no order.
block_rows: 200
# Held-out rows that are dropped beside another part. Make it your longest window or lag.
gap_rows: 10
