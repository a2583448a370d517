"""Where MLflow's stores are. This loads no MLflow, so that planning can ask."""

import contextlib
import os
import sqlite3
from pathlib import Path

FILE = "mlflow.db"


def local_uri(results: Path, name: str = FILE) -> str:
    from sqlalchemy import URL

    # SQLAlchemy's versions differ in whether a path is percent-encoded, so it must write its own.
    return URL.create("sqlite", database=str(results / name)).render_as_string()


def remote_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "").strip()


def is_whole(results: Path) -> bool:
    """SQLite itself notices a file that is shorter than its header says."""
    if not (results / FILE).exists():
        return False
    try:
        with contextlib.closing(sqlite3.connect(results / FILE)) as database:
            database.execute("select count(*) from runs")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    return True
