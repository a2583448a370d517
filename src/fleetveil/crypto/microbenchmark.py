"""The signature microbenchmark of CPQ Appendix H: `python -m fleetveil.crypto.microbenchmark FILE.csv`."""

import argparse
import csv
import os
import statistics
import time
from pathlib import Path
from typing import TypedDict

from fleetveil.crypto.signature_scheme import Scheme
from fleetveil.crypto.signatures import backends
from fleetveil.files import replacing

_WARM_UPS = 5
_MESSAGE_BYTES = 4096


class Timings(TypedDict):
    """One row of the table: a scheme's sizes, and the mean and deviation of each operation's time."""

    scheme: str
    backend: str
    trials: int
    public_key_bytes: int
    signature_bytes: float
    keygen_ms: float
    keygen_sd_ms: float
    sign_ms: float
    sign_sd_ms: float
    verify_ms: float
    verify_sd_ms: float


def measure(scheme: Scheme, trials: int) -> Timings:
    """Time trials that each make a fresh key, sign and verify. Signatures are not padded here."""
    keygen_s = []
    sign_s = []
    verify_s = []
    signature_bytes = []
    for _ in range(min(_WARM_UPS, trials) + trials):
        message = os.urandom(_MESSAGE_BYTES)
        started = time.perf_counter()
        key = scheme.generate()
        generated = time.perf_counter()
        signature = key.sign(message)
        signed = time.perf_counter()
        if not scheme.verify(key.public, message, signature):
            raise RuntimeError(f"{scheme.backend} rejects its own {scheme.name} signature")
        verify_s.append(time.perf_counter() - signed)
        sign_s.append(signed - generated)
        keygen_s.append(generated - started)
        signature_bytes.append(len(signature))
    after_warm_up = slice(-trials, None)
    return Timings(
        scheme=scheme.name,
        backend=scheme.backend,
        trials=trials,
        public_key_bytes=len(key.public),
        signature_bytes=round(statistics.fmean(signature_bytes[after_warm_up]), 1),
        keygen_ms=_to_ms(statistics.fmean(keygen_s[after_warm_up])),
        keygen_sd_ms=_to_ms(statistics.stdev(keygen_s[after_warm_up])),
        sign_ms=_to_ms(statistics.fmean(sign_s[after_warm_up])),
        sign_sd_ms=_to_ms(statistics.stdev(sign_s[after_warm_up])),
        verify_ms=_to_ms(statistics.fmean(verify_s[after_warm_up])),
        verify_sd_ms=_to_ms(statistics.stdev(verify_s[after_warm_up])),
    )


def _to_ms(seconds: float) -> float:
    return round(1000 * seconds, 4)


def main() -> None:
    """Measure every scheme of every back end, and write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.trials < 2:
        parser.error("trials must be 2 or more, for a standard deviation")
    schemes = [scheme for offered in backends().values() for scheme in offered.values()]
    rows = []
    for at, scheme in enumerate(schemes, start=1):
        print(f"{at}/{len(schemes)}: {scheme.name} on {scheme.backend}", flush=True)
        rows.append(measure(scheme, arguments.trials))
    with replacing(arguments.file) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
