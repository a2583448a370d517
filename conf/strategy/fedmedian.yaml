# Each parameter's median over the models that were decoded.
name: fedmedian
