"""Fills the result tables of the manual from the summaries in docs/validation/. See docs/development.md."""
