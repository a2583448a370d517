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
from typing import Any

from fleetveil.crypto.signatures import Scheme, SigningKey

_NAMES = {
    "ML-DSA-44": "ML-DSA-44",
    "Falcon-512": "Falcon-512",
    "SLH-DSA-SHA2-128f": "SLH_DSA_PURE_SHA2_128F",
    "SLH-DSA-SHA2-128s": "SLH_DSA_PURE_SHA2_128S",
}
_FALCON_BYTES = 666  # Falcon's own padded size. liboqs allows for 752, and signatures average 655.


def schemes() -> dict[str, Scheme]:
    if not _is_installed():
        return {}
    with contextlib.redirect_stdout(io.StringIO()):  # It greets on standard output.
        import oqs
    enabled = oqs.get_enabled_sig_mechanisms()
    return {name: _scheme(oqs, name, theirs) for name, theirs in _NAMES.items() if theirs in enabled}


def _is_installed() -> bool:
    """Looks where `oqs` will. The distribution's name is checked, since PyPI's `oqs` is unrelated."""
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


def _scheme(oqs: Any, name: str, theirs: str) -> Scheme:
    def generate() -> SigningKey:
        signer = oqs.Signature(theirs)
        return SigningKey(signer.generate_keypair(), signer.sign)

    verifier, varies = oqs.Signature(theirs), name == "Falcon-512"
    return Scheme(
        name,
        theirs,
        f"liboqs {oqs.oqs_version()}",
        _FALCON_BYTES if varies else verifier.length_signature,
        generate,
        lambda public, message, signature: bool(verifier.verify(message, signature, public)),
        varies,
    )
