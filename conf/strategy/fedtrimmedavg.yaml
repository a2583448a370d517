# Each parameter's mean over the models that were decoded, without its extremes.
name: fedtrimmedavg
# Share of a parameter's values that is cut from each end before the mean is taken.
trim: 0.2
