"""Where MLflow's stores are. This loads no MLflow, so that planning can ask."""

import contextlib
import os
import re
import sqlite3
from pathlib import Path

FILE = "mlflow.db"
ARTIFACTS = "mlartifacts"


def local_uri(name: str = FILE) -> str:
    """Return the URI of a database in the working folder, which must be the results folder.

    It is relative, because SQLAlchemy reads a `?` in a folder's name as the start of its options.
    """
    return f"sqlite:///{name}"


def remote_uri() -> str:
    """Return MLFLOW_TRACKING_URI. A relative path in it is taken from the working folder."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "").strip()
    relative = re.fullmatch(r"(sqlite:///|file:)([^/].*)", uri)
    if relative:
        return f"{relative[1]}{Path(relative[2]).absolute()}"
    if uri and ":" not in uri and uri != "databricks":
        return str(Path(uri).absolute())
    return uri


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
