"""Signature schemes behind one interface. Keys come from the operating system's randomness."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import mldsa


@dataclass(frozen=True)
class SigningKey:
    public: bytes
    sign: Callable[[bytes], bytes]


class Scheme(Protocol):
    name: str
    backend: str
    signature_bytes: int  # Fixed, so that a rerun sends frames of the same sizes.

    def generate(self) -> SigningKey: ...

    def verify(self, public: bytes, message: bytes, signature: bytes) -> bool: ...


class MlDsa44:
    """FIPS 204, with an empty context."""

    name = "ML-DSA-44"
    backend = "cryptography"
    signature_bytes = 2420

    def generate(self) -> SigningKey:
        key = mldsa.MLDSA44PrivateKey.generate()
        return SigningKey(key.public_key().public_bytes_raw(), key.sign)

    def verify(self, public: bytes, message: bytes, signature: bytes) -> bool:
        try:
            mldsa.MLDSA44PublicKey.from_public_bytes(public).verify(signature, message)
        except InvalidSignature:
            return False
        return True


SCHEMES: dict[str, Scheme] = {MlDsa44.name: MlDsa44()}
