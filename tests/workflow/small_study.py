"""A study made by `fleetveil init`, with the manual's task, on which a job takes a second."""

from fleetveil.cli import main
from tests.manual import example

MEAN_TASK = example('name = "mean"')
SWEEP = """\
plugins: [my_mechanism.py, mean.py]
overrides:
  - task=mean
  - mechanism=none,carried
  - link=ideal
  - federation.clients=3
  - federation.rounds=2
  - audit.trials=0
"""


def create(folder):
    assert main(["init", str(folder)]) == 0
    (folder / "mean.py").write_text(MEAN_TASK)
    (folder / "study.yaml").write_text(SWEEP)
    return folder
