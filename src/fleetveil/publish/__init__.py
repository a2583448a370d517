"""The views of a results folder, which can always be built again: the report and MLflow."""
