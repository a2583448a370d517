"""Federated deep Q-learning of routes (FLDQN; CPQ section 5)."""

from fleetveil.tasks.routing.task import Routing

__all__ = ["Routing"]
