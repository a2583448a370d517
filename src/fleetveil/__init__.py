"""Privacy-preserving federated learning in vehicular networks."""

import os

__version__ = "0.1.0"
__all__ = ["__version__"]

# MLflow and Flower read these on import, and would otherwise call home.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("FLWR_TELEMETRY_ENABLED", "0")
os.environ.setdefault("FLWR_DISABLE_UPDATE_CHECK", "1")
