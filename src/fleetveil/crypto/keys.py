"""Key derivation, key streams and ML-KEM-512 key transport."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pqcrypto.kem import ml_kem_512

from fleetveil.crypto.envelope import Rejected

# Each wrapping key is fresh from one encapsulation and used once, so a constant nonce is safe.
_NONCE = bytes(12)
KEY_BYTES, TAG_BYTES = 32, 16


@dataclass(frozen=True)
class KemKeys:
    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "KemKeys":
        public, secret = ml_kem_512.keygen()
        return cls(bytes(public), bytes(secret))


def derive(secret: bytes, purpose: str, context: bytes, length: int = KEY_BYTES) -> bytes:
    """A key for one purpose, by HKDF-SHA256."""
    info = b"fleetveil/" + purpose.encode() + b"\0" + context
    return HKDF(hashes.SHA256(), length=length, salt=None, info=info).derive(secret)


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


def wrapped_bytes(secret_bytes: int) -> int:
    return int(ml_kem_512.CIPHERTEXT_SIZE) + secret_bytes + TAG_BYTES


def _nonce(round_: int, index: int) -> bytes:
    return round_.to_bytes(8, "little") + index.to_bytes(4, "little")


def encrypt(key: bytes, round_: int, index: int, plain: bytes) -> bytes:
    """ChaCha20-Poly1305. A key must encrypt only once for each round and index."""
    return ChaCha20Poly1305(key).encrypt(_nonce(round_, index), plain, None)


def decrypt(key: bytes, round_: int, index: int, encrypted: bytes) -> bytes:
    try:
        return ChaCha20Poly1305(key).decrypt(_nonce(round_, index), encrypted, None)
    except InvalidTag:
        raise Rejected("malformed") from None


def key_stream(key: bytes, round_: int, index: int) -> CipherContext:
    return Cipher(algorithms.ChaCha20(key, bytes(4) + _nonce(round_, index)), mode=None).encryptor()


class KeyStreams:
    """One round's ChaCha20 streams under a key, one for each index, read in step as 64-bit words."""

    def __init__(self, key: bytes, round_: int, indices: Iterable[int]) -> None:
        self._ciphers = [key_stream(key, round_, index) for index in indices]

    def read(self, words: int) -> np.ndarray:
        """The next words of each stream, a row each."""
        rows, zeros = np.empty((len(self._ciphers), 8 * words), dtype=np.uint8), bytes(8 * words)
        for cipher, row in zip(self._ciphers, rows, strict=True):
            cipher.update_into(zeros, row.data)
        return rows.view("<u8")
