"""The figures of the studies that fleetveil reproduces, apart from the general report."""
