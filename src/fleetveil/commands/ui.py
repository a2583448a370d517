"""`fleetveil ui`: MLflow's dashboard."""

import os
import socket
import sys
from typing import Annotated

import typer

from fleetveil.commands import options
from fleetveil.errors import InputError

_LOOPBACK = "127.0.0.1"


def ui(
    results: options.Results = options.DEFAULT_RESULTS,
    port: Annotated[int, typer.Option(metavar="N", help="The port to listen on.")] = 5000,
) -> None:
    """Serve MLflow's dashboard on loopback."""
    from fleetveil.engine.store import Store
    from fleetveil.publish import mlflow_export
    from fleetveil.report.databases import local_uri

    store = Store(results.expanduser().absolute())
    if not any(store.root.glob("cells/*/manifest.json")):
        raise InputError(
            f"{store.root} has no finished cell. Run a sweep, or name the folder with --results."
        )
    store.create()  # MLflow writes to its database.
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
    mlflow_export.export(store)
    address = f"http://{_LOOPBACK}:{port}"
    print(f"MLflow will be at {address} in a moment, under Model training. Ctrl-C stops it.", flush=True)
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.chdir(store.root)
    server = ["-m", "mlflow", "server", "--backend-store-uri", local_uri()]
    server += ["--host", _LOOPBACK, "--port", str(port), "--workers", "1"]
    # The server replaces this process, so that signals and the exit status are its own.
    os.execv(sys.executable, [sys.executable, *server])
