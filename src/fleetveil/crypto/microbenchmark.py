"""The signature microbenchmark of CPQ Appendix H: `python -m fleetveil.crypto.microbenchmark FILE.csv`."""

import argparse
import csv
import os
import statistics
import time
from pathlib import Path

from fleetveil.crypto.signatures import Scheme, backends
from fleetveil.files import replacing

_WARM_UPS, _MESSAGE_BYTES = 5, 4096


def measure(scheme: Scheme, trials: int) -> dict[str, object]:
    """Each trial makes a fresh key, signs and verifies. Signatures are not padded here."""
    seconds, sizes = [], []
    for _ in range(min(_WARM_UPS, trials) + trials):
        message, started = os.urandom(_MESSAGE_BYTES), time.perf_counter()
        key, generated = scheme.generate(), time.perf_counter()
        signature, signed = key.sign(message), time.perf_counter()
        if not scheme.verify(key.public, message, signature):
            raise RuntimeError(f"{scheme.backend} rejects its own {scheme.name} signature")
        seconds.append((generated - started, signed - generated, time.perf_counter() - signed))
        sizes.append(len(signature))
    row: dict[str, object] = {"scheme": scheme.name, "backend": scheme.backend, "trials": trials}
    row |= {
        "public_key_bytes": len(key.public),
        "signature_bytes": round(statistics.fmean(sizes[-trials:]), 1),
    }
    for name, times in zip(("keygen", "sign", "verify"), zip(*seconds[-trials:], strict=True), strict=True):
        row[f"{name}_ms"] = round(1000 * statistics.fmean(times), 4)
        row[f"{name}_sd_ms"] = round(1000 * statistics.stdev(times), 4)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.trials < 2:
        parser.error("trials must be 2 or more, for a standard deviation")
    schemes, rows = [scheme for offered in backends().values() for scheme in offered.values()], []
    for at, scheme in enumerate(schemes, start=1):
        print(f"{at}/{len(schemes)}: {scheme.name} on {scheme.backend}", flush=True)
        rows.append(measure(scheme, arguments.trials))
    with replacing(arguments.file) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
