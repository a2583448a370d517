"""Shows how far a run has come: as live bars on a terminal, and otherwise as plain lines."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskID, TextColumn

from fleetveil import messages
from fleetveil.engine import estimate
from fleetveil.files import is_locked
from fleetveil.stages.stage import CELL, Step
from fleetveil.workflow.run import Run

_MOST_BARS = 20
_STEPS_CHECKED_PER_S = 2000  # A large sweep is looked at less often, so that the display takes little time.


class Watch:
    """Follows the pending steps through the files that their jobs leave, on this machine or on a cluster."""

    def __init__(self, run: Run, pending: Sequence[Step], jobs_at_once: int) -> None:
        self.store = run.store
        self.waiting = list(pending)
        self._jobs_at_once = jobs_at_once
        self._slowness = estimate.slowness(run.store, run.steps.values())
        self.cells = self._waiting_cells()

    def refresh(self) -> None:
        self.waiting = [step for step in self.waiting if self.store.order(step.folder).exists()]

    def cells_done(self) -> int:
        return self.cells - self._waiting_cells()

    def running(self) -> list[Step]:
        return [step for step in self.waiting if is_locked(self.store.lock(step.folder))]

    def summary(self) -> str:
        done = f"{self.cells_done()} of {self.cells} cells done"
        if not self.waiting:
            return done
        left_s = estimate.wall_s(self.store, self.waiting, self._slowness, self._jobs_at_once)
        return f"{done}, about {messages.duration(left_s)} left"

    def _waiting_cells(self) -> int:
        return sum(step.stage.name == CELL for step in self.waiting)


@contextmanager
def showing(run: Run, pending: Sequence[Step], jobs_at_once: int) -> Iterator[None]:
    """Show the progress of the pending steps until the block ends."""
    watch = Watch(run, pending, jobs_at_once)
    if not watch.cells:
        yield
    elif sys.stdout.isatty():
        columns = [
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[note]}"),
        ]
        os.environ[messages.LIVE_DISPLAY] = "1"
        with Progress(*columns) as progress, _polling(watch, _Bars(watch, progress, run.sweep_name).draw):
            yield
        del os.environ[messages.LIVE_DISPLAY]
    else:
        with _polling(watch, _Lines(watch, run.sweep_name).draw):
            yield


class _Bars:
    """One bar for the sweep, and one for each job that is running."""

    def __init__(self, watch: Watch, progress: Progress, sweep: str) -> None:
        self._watch = watch
        self._progress = progress
        self._sweep_bar = progress.add_task(sweep, total=watch.cells, note=watch.summary())
        self._job_bars: dict[str, TaskID] = {}

    def draw(self) -> None:
        watch = self._watch
        self._progress.update(self._sweep_bar, completed=watch.cells_done(), note=watch.summary())
        running = {step.folder: step for step in watch.running()[:_MOST_BARS]}
        for folder in self._job_bars.keys() - running.keys():
            self._progress.remove_task(self._job_bars.pop(folder))
        for folder, step in running.items():
            if folder not in self._job_bars:
                label = step.name.rpartition("-")[0]
                self._job_bars[folder] = self._progress.add_task(
                    f"  {step.stage.name} {label}", total=None, note=""
                )
            if rounds := watch.store.progress(folder):
                bar = self._job_bars[folder]
                self._progress.update(bar, total=rounds.rounds, completed=rounds.round, note=str(rounds))


class _Lines:
    """One line whenever more cells are done. The jobs print their own rounds."""

    def __init__(self, watch: Watch, sweep: str) -> None:
        self._watch = watch
        self._sweep = sweep
        self._cells_done = 0

    def draw(self) -> None:
        if self._watch.cells_done() > self._cells_done:
            self._cells_done = self._watch.cells_done()
            print(f"{self._sweep}: {self._watch.summary()}.", flush=True)


@contextmanager
def _polling(watch: Watch, draw: Callable[[], None]) -> Iterator[None]:
    """Refresh and draw in a thread until the block ends, and once more then."""
    stop = threading.Event()

    def poll() -> None:
        stopping = False
        while not stopping:
            stopping = stop.wait(0.5 + len(watch.waiting) / _STEPS_CHECKED_PER_S)
            watch.refresh()
            draw()

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
