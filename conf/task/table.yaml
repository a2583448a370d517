# Your own CSV, TSV or Parquet table, classified by an MLP.
name: table
# Path of the table: a file, or a folder of files with the same columns.
# data: null
# How the training rows are shared out: by the table's own `client`s, or as `dirichlet`, `iid`,
# `pathological`, `quantity` or `feature` over all rows.
partition: client
# Dirichlet concentration α of the `dirichlet` and `quantity` partitions. Less is more skewed.
alpha: 0.3
# Classes that each client holds under the `pathological` partition.
classes_per_client: 2
# Noise of the `feature` partition. Client i of N adds Gaussian noise whose standard deviation is i/N times
# this to its features.
feature_noise: 1.0
# Widths of the hidden layers, each with LayerNorm, ReLU and dropout.
# hidden: [64, 32]
# Probability that dropout silences a unit of a hidden layer.
dropout: 0.3
# Passes that a client makes over its own rows in each round.
epochs: 1
# Rows in each step of local SGD.
batch: 32
# Learning rate of local SGD.
# learning_rate: 0.01
# Momentum of local SGD. It starts from rest in each round.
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
# Decimal mark of the table's numbers. `auto` refuses a file in which it could be either.
decimal: auto
# Encoding of the table's text files, such as `cp1251` or `shift_jis`. Default: UTF-8, UTF-16, or else the
# likeliest code page, which a note names.
encoding: null
# Share of each client's blocks of rows that is held out for validation.
validation_share: 0.1
# Share of each client's blocks of rows that is held out for the test.
test_share: 0.2
# Consecutive rows that go together to training, validation or test. 1 suits rows that have no order.
block_rows: 200
# Held-out rows that are dropped beside another part. Make it your longest window or lag.
gap_rows: 10
