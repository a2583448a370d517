"""Signature schemes behind one interface, from liboqs where it is installed and from wheels otherwise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from fleetveil.errors import InputError

NAMES = (
    *("ML-DSA-44", "Falcon-512", "FN-DSA-512", "SLH-DSA-SHA2-128f", "SLH-DSA-SHA2-128s"),
    *("RSA-2048-PSS", "ECDSA-P256"),  # Not post-quantum: references for size and speed.
)
_LENGTH_BYTES = 2


@dataclass(frozen=True)
class SigningKey:
    public: bytes
    sign: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Scheme:
    """Keys come from the operating system's randomness."""

    name: str
    exact_name: str  # As the back end calls it.
    backend: str
    signature_bytes: int  # What a signature takes on the link.
    generate: Callable[[], SigningKey]
    verify: Callable[[bytes, bytes, bytes], bool]  # Public key, message, signature.
    varies: bool = False  # Signatures differ in length, and need `padded`.

    def padded(self) -> "Scheme":
        """Signatures of one length, so that a rerun sends the same frames: length, signature, zeros."""
        if not self.varies:
            return self
        room = self.signature_bytes - _LENGTH_BYTES

        def generate() -> SigningKey:
            key = self.generate()

            def sign(message: bytes) -> bytes:
                while len(signature := key.sign(message)) > room:
                    pass  # Signing is randomised, and such a long one is rare.
                return len(signature).to_bytes(_LENGTH_BYTES) + signature.ljust(room, b"\0")

            return SigningKey(key.public, sign)

        def verify(public: bytes, message: bytes, field: bytes) -> bool:
            end = _LENGTH_BYTES + int.from_bytes(field[:_LENGTH_BYTES])
            well_formed = end <= len(field) and not any(field[end:])
            return well_formed and self.verify(public, message, field[_LENGTH_BYTES:end])

        return replace(self, generate=generate, verify=verify, varies=False)

    def counted(self) -> "Scheme":
        """Takes the same bytes on the link and computes nothing, so it authenticates nothing."""
        key = SigningKey(b"", lambda message: bytes(self.signature_bytes))
        return replace(self, backend="counted", generate=lambda: key, verify=lambda *_: True)


@cache
def backends() -> dict[str, dict[str, Scheme]]:
    """The schemes that each back end offers on this machine, the preferred back end first."""
    from fleetveil.crypto import liboqs, wheels

    return {"liboqs": liboqs.schemes(), "wheels": wheels.schemes()}


def scheme(name: str) -> Scheme:
    for offered in backends().values():
        if name in offered:
            return offered[name].padded()
    raise InputError(
        f"signature={name} needs liboqs. Install that library and `pip install liboqs-python`, and set "
        "OQS_INSTALL_PATH to its prefix; or use its successor, signature=FN-DSA-512."
    )
