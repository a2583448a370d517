"""What the fleet learns. Importing a task's module registers it."""

from fleetveil.tasks import routing

__all__ = ["routing"]
