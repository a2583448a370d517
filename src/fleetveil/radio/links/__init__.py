"""The built-in links. Every module here is imported, so a new file needs no entry in a list."""

from fleetveil.radio.links.ideal import Ideal
from fleetveil.radio.links.ns3 import Ns3
from fleetveil.radio.links.replay import Replay
from fleetveil.registry import import_every_module

__all__ = ["Ideal", "Ns3", "Replay"]

import_every_module(__name__)
