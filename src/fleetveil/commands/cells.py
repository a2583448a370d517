"""`fleetveil cells`: the state of each cell."""

from fleetveil.commands import options


def cells(words: options.Words = None, results: options.Results = options.DEFAULT_RESULTS) -> None:
    """List each cell with its state and progress: of one sweep, or of all that have been run."""
    from fleetveil.config.sweep_file import name_of
    from fleetveil.engine.plan import Plan, stored_sweeps
    from fleetveil.engine.status import status
    from fleetveil.engine.store import Store

    store = Store(results.expanduser().absolute())
    sweep, overrides = options.sweep_and_overrides(words, "demo")
    names = stored_sweeps(store)
    if words:
        names = [name for name in names if name == name_of(sweep) and not overrides]
    for plan in [Plan.load(store, name) for name in names] or [Plan.make(sweep, overrides)]:
        print(f"{plan.name}:")
        width = max(len(cell.name) for cell in plan.cells)
        for cell in plan.cells:
            now = status(store, cell)
            axes = " ".join(f"{key}={value}" for key, value in cell.axes.items() if value is not None)
            print(f"  {cell.name:{width}}  {now.state:11}  {now.detail:13}  {axes}".rstrip())
