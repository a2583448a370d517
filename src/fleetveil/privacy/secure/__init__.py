"""Distributed privacy: digits, integer noise, secure aggregation and the release gate (the PSA paper)."""
