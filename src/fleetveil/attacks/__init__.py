"""Inference from the RSU's log, never from the fleet's state. Importing a module registers its attack."""

from fleetveil.attacks import identity, inversion, membership, origin, tracking

__all__ = ["identity", "inversion", "membership", "origin", "tracking"]
