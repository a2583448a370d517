"""Can a client's rows be rebuilt from its update?"""

from fleetveil.attacks.inversion.scoring import Inversion

__all__ = ["Inversion"]
