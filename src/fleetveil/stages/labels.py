"""The readable first parts of artifacts' folder names. The key follows them."""

import re
from pathlib import Path

from fleetveil.config.schema import Config


def of_map(config: Config) -> str:
    """Return a label such as `fldqn`."""
    stem = Path(config.scenario.map).name.partition(".")[0]
    return re.sub(r"[^A-Za-z0-9_]+", "_", stem)[:40]


def of_mechanism(config: Config) -> str:
    """Return a label such as `ldp_fl-eps1`."""
    epsilon = getattr(config.mechanism, "epsilon", None)
    if epsilon is None:
        return config.mechanism.name
    return f"{config.mechanism.name}-eps{epsilon:g}"


def of_cell(config: Config) -> str:
    """Return a label such as `har-ldp_fl-eps1-ideal-seed0`. The default task is not named."""
    label = f"{of_mechanism(config)}-{config.link.name}-seed{config.seed}"
    if config.task.name == "routing":
        return label
    return f"{config.task.name}-{label}"
