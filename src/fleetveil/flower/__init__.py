"""The local mechanisms in a Flower app: a mod for the clients and a strategy for the server.

docs/flower.md says what they protect, and what they do not.
"""

from fleetveil.errors import InputError
from fleetveil.flower.mod import PrivacyMod
from fleetveil.flower.plan import PrivacyPlan
from fleetveil.flower.strategy import PrivacyStrategy

__all__ = ["InputError", "PrivacyMod", "PrivacyPlan", "PrivacyStrategy"]
