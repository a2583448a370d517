"""From a sweep to cells and artifacts: the plan, the store, and the one job runner."""
