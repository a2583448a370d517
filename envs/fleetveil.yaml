# The environment of every job under `snakemake --use-conda`. fleetveil.post-deploy.sh adds the Python packages.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  # For the radio's program.
  - gxx
