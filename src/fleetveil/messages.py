"""Lines that jobs and commands print for a person who waits."""

import os

# Set while `fleetveil run` draws progress bars, which a job's own lines would break up.
LIVE_DISPLAY = "FLEETVEIL_LIVE_DISPLAY"


def say(line: str) -> None:
    """Print a job's line at once, unless progress bars take its place."""
    if LIVE_DISPLAY not in os.environ:
        print(line, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def size(bytes_: float) -> str:
    if bytes_ >= 1e9:
        return f"{bytes_ / 1e9:.1f} GB"
    return f"{max(bytes_ / 1e6, 1):.0f} MB"
