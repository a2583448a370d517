"""Key derivation, key streams and ML-KEM-512 key transport."""

from dataclasses import dataclass, field

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pqcrypto.kem import ml_kem_512

from fleetveil.crypto.envelope import Rejected

# Each wrapping key is fresh from one encapsulation and used once, so a constant nonce is safe.
_NONCE = bytes(12)


@dataclass(frozen=True)
class KemKeys:
    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "KemKeys":
        public, secret = ml_kem_512.keygen()
        return cls(bytes(public), bytes(secret))


def derive(secret: bytes, purpose: str, context: bytes) -> bytes:
    """A 32-byte key for one purpose, by HKDF-SHA256."""
    info = b"fleetveil/" + purpose.encode() + b"\0" + context
    return HKDF(hashes.SHA256(), length=32, salt=None, info=info).derive(secret)


def wrap(secret: bytes, public: bytes, context: bytes) -> bytes:
    """Encrypts a secret for the holder of an ML-KEM key, bound to a context (CPQ Appendix K, KEY)."""
    capsule, shared = ml_kem_512.encaps(public)
    cipher = ChaCha20Poly1305(derive(bytes(shared), "wrap", context))
    return bytes(capsule) + cipher.encrypt(_NONCE, secret, context)


def unwrap(wrapped: bytes, keys: KemKeys, context: bytes) -> bytes:
    split = ml_kem_512.CIPHERTEXT_SIZE
    if len(wrapped) <= split:
        raise Rejected("malformed")
    shared = ml_kem_512.decaps(keys.secret, wrapped[:split])
    try:
        return ChaCha20Poly1305(derive(bytes(shared), "wrap", context)).decrypt(
            _NONCE, wrapped[split:], context
        )
    except InvalidTag:
        raise Rejected("malformed") from None


def key_stream(key: bytes, round_: int, index: int, words: int) -> np.ndarray:
    """The first 64-bit words of the ChaCha20 stream that belongs to one round and index."""
    counter_and_nonce = bytes(4) + round_.to_bytes(8, "little") + index.to_bytes(4, "little")
    cipher = Cipher(algorithms.ChaCha20(key, counter_and_nonce), mode=None).encryptor()
    return np.frombuffer(cipher.update(bytes(8 * words)), dtype="<u8")
