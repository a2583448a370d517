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
KEY_BYTES = 32
TAG_BYTES = 16


@dataclass(frozen=True)
class KemKeys:
    """One party's pair of ML-KEM-512 keys."""

    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "KemKeys":
        public, secret = ml_kem_512.keygen()
        return cls(bytes(public), bytes(secret))


def derive(secret: bytes, purpose: str, context: bytes, length: int = KEY_BYTES) -> bytes:
    """Return a key for one purpose, derived by HKDF-SHA256."""
    info = b"fleetveil/" + purpose.encode() + b"\0" + context
    return HKDF(hashes.SHA256(), length=length, salt=None, info=info).derive(secret)


def wrap(secret: bytes, public: bytes, context: bytes) -> bytes:
    """Encrypt a secret for the holder of an ML-KEM key, bound to a context (CPQ Appendix K, KEY)."""
    capsule, shared = ml_kem_512.encaps(public)
    cipher = ChaCha20Poly1305(derive(bytes(shared), "wrap", context))
    return bytes(capsule) + cipher.encrypt(_NONCE, secret, context)


def unwrap(wrapped: bytes, keys: KemKeys, context: bytes) -> bytes:
    """Return the secret that `wrap` encrypted for these keys and this context, or raise `Rejected`."""
    capsule_bytes = ml_kem_512.CIPHERTEXT_SIZE
    if len(wrapped) <= capsule_bytes:
        raise Rejected("malformed")
    shared = ml_kem_512.decaps(keys.secret, wrapped[:capsule_bytes])
    cipher = ChaCha20Poly1305(derive(bytes(shared), "wrap", context))
    try:
        return cipher.decrypt(_NONCE, wrapped[capsule_bytes:], context)
    except InvalidTag:
        raise Rejected("malformed") from None


def wrapped_bytes(secret_bytes: int) -> int:
    """Return the size of a secret after `wrap`."""
    return int(ml_kem_512.CIPHERTEXT_SIZE) + secret_bytes + TAG_BYTES


def _nonce(round_: int, index: int) -> bytes:
    return round_.to_bytes(8, "little") + index.to_bytes(4, "little")


def encrypt(key: bytes, round_: int, index: int, plain: bytes) -> bytes:
    """Encrypt with ChaCha20-Poly1305. A key must encrypt only once for each round and index."""
    return ChaCha20Poly1305(key).encrypt(_nonce(round_, index), plain, None)


def decrypt(key: bytes, round_: int, index: int, encrypted: bytes) -> bytes:
    """Return the bytes that `encrypt` was given, or raise `Rejected`."""
    try:
        return ChaCha20Poly1305(key).decrypt(_nonce(round_, index), encrypted, None)
    except InvalidTag:
        raise Rejected("malformed") from None


def key_stream(key: bytes, round_: int, index: int) -> CipherContext:
    """Return a ChaCha20 cipher, which turns zeros into the key's stream for this round and index."""
    return Cipher(algorithms.ChaCha20(key, bytes(4) + _nonce(round_, index)), mode=None).encryptor()


class KeyStreams:
    """One round's ChaCha20 streams under a key, one for each index, read in step as 64-bit words."""

    def __init__(self, key: bytes, round_: int, indices: Iterable[int]) -> None:
        self._ciphers = [key_stream(key, round_, index) for index in indices]

    def read(self, words: int) -> np.ndarray:
        """Return the next words of each stream, as a row for each."""
        rows = np.empty((len(self._ciphers), 8 * words), dtype=np.uint8)
        zeros = bytes(8 * words)
        for cipher, row in zip(self._ciphers, rows, strict=True):
            cipher.update_into(zeros, row.data)
        return rows.view("<u8")
