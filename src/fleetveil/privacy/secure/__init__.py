"""Distributed privacy as in PSA: digits, integer noise, secure aggregation and the release gate."""
