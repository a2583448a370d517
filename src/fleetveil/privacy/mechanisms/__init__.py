"""The built-in mechanisms. Importing a module registers its mechanisms."""

from fleetveil.privacy.mechanisms import cpq, ldp_fl, none

__all__ = ["cpq", "ldp_fl", "none"]
