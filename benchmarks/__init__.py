"""Speed and memory, as ratios from one run. docs/performance.md and docs/replay.md have the figures."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
