"""Which edge does a vehicle start from? The attacks of CPQ Appendix L, and two of our own."""

from fleetveil.attacks.origin.scoring import Origin

__all__ = ["Origin"]
