"""Sums to which aggregators behind the RSU add the noise, as in `central` and `split`."""
