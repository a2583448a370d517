"""The built-in links."""

from collections.abc import Sequence
from functools import partial

from fleetveil.radio import drive
from fleetveil.radio.link import LINKS, Attempt, Carried, Carrier, Drive, Link, Message, Site
from fleetveil.radio.settings import Radio


@LINKS.register
class Ideal(Link):
    """Every message arrives at once."""

    name = "ideal"
    revision = 1

    def open(self, site: Site) -> Carrier:
        return _deliver_all


def _deliver_all(messages: Sequence[Message], _: Drive) -> Carried:
    delivered = {at: message.data for at, message in enumerate(messages)}
    return Carried(delivered, [Attempt(at, delivered=True) for at in delivered])


@LINKS.register
class Ns3(Radio):
    """IEEE 802.11p, simulated frame by frame on ns-3."""

    name = "ns3"
    revision = 2
    program = "ns3"

    def open(self, site: Site) -> Carrier:
        return partial(drive.carry, self, site)


@LINKS.register
class Replay(Radio):
    """The same protocol, with each frame's fate drawn from the scenario's ns-3 traces."""

    name = "replay"
    program = "replay"
    reads_contacts = True

    def open(self, site: Site) -> Carrier:
        from fleetveil.radio.contacts import read_survey

        assert site.contacts is not None
        return partial(drive.carry, self, site, traces=read_survey(site.contacts, self.broadcast))
