"""Was this row in that client's data?"""

from fleetveil.attacks.membership.scoring import Membership

__all__ = ["Membership"]
