#!/usr/bin/env bash
# Snakemake runs this in the conda environment that it has just made. The Snakefile sets both variables.
set -euo pipefail

python -m pip install --quiet --requirement "$FLEETVEIL_ENVS/pinned.txt"
# Only ns-3's headers and libraries are used, and its Python bindings take minutes to build.
python -m pip install --quiet --no-deps --requirement "$FLEETVEIL_ENVS/ns3.txt"
# Jobs must run the code that planned them, so it is linked and not installed a second time.
ln -s "$FLEETVEIL_PACKAGE" "$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/fleetveil"
