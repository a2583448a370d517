"""From a sweep's file and overrides, through Hydra, to a validated config for each cell."""
