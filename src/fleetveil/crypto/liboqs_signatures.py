"""The signature back end on liboqs.

Importing `oqs` clones and builds liboqs when it finds none, so the library is looked for first.
"""

import contextlib
import ctypes
import ctypes.util
import importlib.metadata
import io
import os
from pathlib import Path
from types import ModuleType

from fleetveil.crypto.signature_scheme import Scheme, SigningKey

_LIBOQS_NAMES = {
    "ML-DSA-44": "ML-DSA-44",
    "Falcon-512": "Falcon-512",
    "SLH-DSA-SHA2-128f": "SLH_DSA_PURE_SHA2_128F",
    "SLH-DSA-SHA2-128s": "SLH_DSA_PURE_SHA2_128S",
}
_FALCON_BYTES = 666  # Falcon's own padded size. liboqs allows for 752, and signatures average 655.


def schemes() -> dict[str, Scheme]:
    """Return this back end's schemes by name, or none if liboqs is not installed."""
    if not _is_installed():
        return {}
    with contextlib.redirect_stdout(io.StringIO()):  # It greets on standard output.
        import oqs
    enabled = oqs.get_enabled_sig_mechanisms()
    return {
        name: _scheme(oqs, name, exact_name)
        for name, exact_name in _LIBOQS_NAMES.items()
        if exact_name in enabled
    }


def _is_installed() -> bool:
    """Return whether liboqs loads from where `oqs` will look for it.

    The distribution's name is checked too, since the package called `oqs` on PyPI is unrelated.
    """
    try:
        importlib.metadata.version("liboqs-python")
    except importlib.metadata.PackageNotFoundError:
        return False
    prefix = Path(os.environ.get("OQS_INSTALL_PATH", Path.home() / "_oqs")).absolute()
    candidates = [
        prefix / "lib" / "liboqs.so",
        prefix / "lib64" / "liboqs.so",
        ctypes.util.find_library("oqs"),
    ]
    for library in filter(None, candidates):
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(library))
            return True
    return False


def _scheme(oqs: ModuleType, name: str, exact_name: str) -> Scheme:
    def generate() -> SigningKey:
        signer = oqs.Signature(exact_name)
        return SigningKey(signer.generate_keypair(), signer.sign)

    verifier = oqs.Signature(exact_name)

    def verify(public: bytes, message: bytes, signature: bytes) -> bool:
        return bool(verifier.verify(message, signature, public))

    varies = name == "Falcon-512"
    return Scheme(
        name,
        exact_name,
        f"liboqs {oqs.oqs_version()}",
        _FALCON_BYTES if varies else verifier.length_signature,
        generate,
        verify,
        varies,
    )
