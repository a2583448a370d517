"""Finding, checking and reading data sets."""
