"""Finds a signature scheme by name: in liboqs where that is installed, or else in the portable back end."""

from functools import cache

from fleetveil.crypto import liboqs_signatures, portable_signatures
from fleetveil.crypto.signature_scheme import Scheme
from fleetveil.errors import InputError

NAMES = (
    "ML-DSA-44",
    "Falcon-512",
    "FN-DSA-512",
    "SLH-DSA-SHA2-128f",
    "SLH-DSA-SHA2-128s",
    # These two are not post-quantum. They are references for size and speed.
    "RSA-2048-PSS",
    "ECDSA-P256",
)


@cache
def backends() -> dict[str, dict[str, Scheme]]:
    """Return the schemes that each back end offers on this machine, the preferred back end first."""
    return {"liboqs": liboqs_signatures.schemes(), "portable": portable_signatures.schemes()}


def scheme(name: str) -> Scheme:
    """Return the scheme of this name, with signatures of one length, from the first back end that has it."""
    for offered in backends().values():
        if name in offered:
            return offered[name].padded()
    raise InputError(
        f"signature={name} needs liboqs. Install that library and `pip install liboqs-python`, and set "
        "OQS_INSTALL_PATH to its prefix; or use its successor, signature=FN-DSA-512."
    )
