"""`fleetveil config`: each cell's config, as it would run."""

import sys

import yaml

from fleetveil.commands import options


def config(words: options.Words = None) -> None:
    """Print each cell's composed config as a YAML document, and run nothing. The default sweep is `demo`."""
    from fleetveil.engine.plan import Plan

    plan = Plan.make(*options.sweep_and_overrides(words, "demo"))
    for note in plan.notes:
        print(note, file=sys.stderr)
    for cell in plan.cells:
        print(f"---\n# {cell.name}")
        print(yaml.safe_dump(cell.config, sort_keys=False, allow_unicode=True), end="")
