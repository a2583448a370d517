"""Where MLflow's stores are. This loads no MLflow, so that planning can ask."""

import contextlib
import os
import sqlite3
from pathlib import Path

FILE = "mlflow.db"
ARTIFACTS = "mlartifacts"


def local_uri(results: Path, name: str = FILE) -> str:
    from sqlalchemy import URL

    # SQLAlchemy's versions differ in whether a path is percent-encoded, so it must write its own.
    return URL.create("sqlite", database=str(results / name)).render_as_string()


def remote_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "").strip()


def is_whole(results: Path) -> bool:
    """Return whether the database can be read. SQLite notices a file that was cut short."""
    if not (results / FILE).exists():
        return False
    try:
        with contextlib.closing(sqlite3.connect(results / FILE)) as database:
            database.execute("select count(*) from runs")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    return True


def run_ids(results: Path) -> set[str]:
    """Return the ids of the runs in the database, or none if it is missing or damaged."""
    if not (results / FILE).exists():
        return set()
    try:
        with contextlib.closing(sqlite3.connect(results / FILE)) as database:
            return {run_id for (run_id,) in database.execute("select run_uuid from runs")}
    except sqlite3.DatabaseError:
        return set()
