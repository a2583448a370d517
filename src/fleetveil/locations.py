"""Where the package, and the workflow files that come with it, lie on this machine."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# The Snakefile, workflow/, conf/ and envs/ lie inside an installed wheel, or at the root of a clone.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
