"""What is given out from finished cells: the report, MLflow's runs, and `fleetveil release`'s sums."""
