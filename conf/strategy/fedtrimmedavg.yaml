# Each parameter's mean over the models that were decoded, without its extremes.
name: fedtrimmedavg
# This share of a parameter's values is cut from each end before their mean is taken.
trim: 0.2
