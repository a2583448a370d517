"""Certificates of pseudonyms. Each ties a key to a radio address for one round, and names no vehicle."""

import struct
from typing import NamedTuple

from fleetveil.crypto.envelope import Context, Rejected, Verifier
from fleetveil.crypto.signature_scheme import Scheme

# An object's header starts otherwise, so no signature on one can pass for a certificate.
_MAGIC = b"FVC\x01"
_TERMS = struct.Struct("!4sHIiH")  # The magic, the group, the round, the address, and the key's length.


class Pseudonym(NamedTuple):
    """What a certificate vouches for."""

    group: int
    round: int
    address: int
    public_key: bytes


class Authority:
    """The party that knows the vehicles, and certifies one pseudonym a round for each. It is not the RSU."""

    def __init__(self, scheme: Scheme) -> None:
        self._key = scheme.generate()
        self.public_key = self._key.public
        self._last_rounds: dict[int, int] = {}  # By vehicle: the round of its latest certificate.

    def certify(self, vehicle: int, pseudonym: Pseudonym) -> bytes:
        """Return a certificate, or raise `Rejected` if the vehicle has had its own for that round."""
        if pseudonym.round <= self._last_rounds.get(vehicle, 0):
            raise Rejected("reused")
        self._last_rounds[vehicle] = pseudonym.round
        group, round_, address, public_key = pseudonym
        signed = _TERMS.pack(_MAGIC, group, round_, address, len(public_key)) + public_key
        return signed + self._key.sign(signed)


class PseudonymVerifier:
    """The receiving side for objects that follow their sender's certificate. It hears a pseudonym once."""

    def __init__(self, scheme: Scheme, authority_key: bytes) -> None:
        self._scheme = scheme
        self._authority_key = authority_key
        self._certified_keys: dict[int, bytes] = {}  # By address, for the object that is being opened.
        self._objects = Verifier(scheme.verify, scheme.signature_bytes, self._certified_keys)

    def open(self, expected: Context, certified: bytes) -> bytes:
        """Return the payload of a certified object, or raise `Rejected`."""
        pseudonym, sealed = self._split(certified)
        if pseudonym.round != expected.round:
            raise Rejected("expired")
        if pseudonym.group != expected.group:
            raise Rejected("misdirected")
        self._certified_keys.clear()
        self._certified_keys[pseudonym.address] = pseudonym.public_key
        try:
            return self._objects.open(expected, sealed)
        except Rejected as reason:
            if str(reason) == "replayed":
                raise Rejected("reused") from None
            raise

    def _split(self, certified: bytes) -> tuple[Pseudonym, bytes]:
        """Return the pseudonym that the authority vouches for, and the object after its certificate."""
        if len(certified) < _TERMS.size:
            raise Rejected("malformed")
        _, group, round_, address, key_bytes = _TERMS.unpack_from(certified)
        key_end = _TERMS.size + key_bytes
        certificate_end = key_end + self._scheme.signature_bytes
        if len(certified) < certificate_end:
            raise Rejected("malformed")
        if not self._scheme.verify(
            self._authority_key, certified[:key_end], certified[key_end:certificate_end]
        ):
            raise Rejected("forged")
        public_key = certified[_TERMS.size : key_end]
        return Pseudonym(group, round_, address, public_key), certified[certificate_end:]
