"""What the fleet learns. Importing a task's module registers it."""

from fleetveil.tasks import routing, supervised

__all__ = ["routing", "supervised"]
