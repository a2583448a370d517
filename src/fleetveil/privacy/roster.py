"""Pairing among only the vehicles that got the round's model. docs/privacy.md covers an RSU that lies."""

import hashlib
import struct
from dataclasses import replace

import numpy as np

from fleetveil.privacy.pairing import RoundSecret
from fleetveil.privacy.protocol import RSU, Party, Prompt


def _send(rsu: Party) -> bytes:
    return np.packbits(np.isin(rsu.public.members, rsu.reached)).tobytes()


PROMPT = Prompt("roster", _send)


def listed(client: Party) -> tuple[int, ...]:
    """A roster that cannot be read lists nobody, which leaves every threshold private."""
    members, bitmap = client.public.members, client.inbox.get(PROMPT.name, {}).get(RSU, b"")
    if len(bitmap) != (len(members) + 7) // 8:
        return ()
    bits = np.unpackbits(np.frombuffer(bitmap, dtype=np.uint8), count=len(members))
    return tuple(members[at] for at in np.flatnonzero(bits))


def narrowed(shared: RoundSecret, members: tuple[int, ...]) -> RoundSecret:
    """The roster is in the keys. Or different rosters could give many vehicles the same threshold."""
    digest = hashlib.sha256(struct.pack(f"!{len(members)}I", *members)).digest()
    return replace(shared, context=shared.context + digest, members=members)
