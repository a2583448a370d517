"""What the fleet learns. Importing a task's module registers it."""

from fleetveil.tasks import navigation, routing, supervised

__all__ = ["navigation", "routing", "supervised"]
