"""Mechanisms and their accounting. Usable alone: nothing here loads torch, SUMO or Snakemake."""
