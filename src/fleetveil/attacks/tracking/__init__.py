"""Who sent which upload, and where does that vehicle start? The attack that the defences are measured by."""

from fleetveil.attacks.tracking.attack import Tracking

__all__ = ["Tracking"]
