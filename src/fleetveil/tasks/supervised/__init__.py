"""Classification, on published data sets and on the user's own tables."""

from fleetveil.tasks.supervised import published, table

__all__ = ["published", "table"]
