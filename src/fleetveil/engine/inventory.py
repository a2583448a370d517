"""Which artifacts are whole, and so which steps have work to do."""

from collections.abc import Callable, Mapping

from fleetveil.engine import manifest
from fleetveil.engine.manifest import Manifest
from fleetveil.engine.store import Store
from fleetveil.stages.stage import Step


class Inventory:
    """The results folder as a run finds it. Each artifact is checked once, against its checksums."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._manifests: dict[str, Manifest | None] = {}

    def manifest(self, folder: str) -> Manifest | None:
        """Return an artifact's manifest, or None if the artifact is missing or damaged."""
        if folder not in self._manifests:
            self._manifests[folder] = manifest.read_if_whole(self.store.root / folder, checksums=True)
        return self._manifests[folder]


class Staleness:
    """Decides by keys what Snakemake would decide by the times of files, which a copy of the folder changes.

    A key covers all that can change an artifact, so one that is whole is up to date, unless it is forced.
    """

    def __init__(
        self,
        inventory: Inventory,
        steps: Mapping[str, Step],
        is_forced: Callable[[Step], bool] = lambda step: False,
    ) -> None:
        self._inventory = inventory
        self._steps = steps
        self._is_forced = is_forced
        self._outdated: dict[str, bool] = {}

    def has_work(self, folder: str) -> bool:
        """Return whether a step's job would make its artifact, and not keep the one that is there."""
        return self._inventory.manifest(folder) is None or self.is_outdated(folder)

    def is_outdated(self, folder: str) -> bool:
        """Return whether the user has forced this step or one before it, now or since the step last ran."""
        if folder not in self._outdated:
            step = self._steps[folder]
            self._outdated[folder] = self._is_forced(step) or any(
                self.is_outdated(need) or self._was_forced_after(need, folder) for need in step.needs.values()
            )
        return self._outdated[folder]

    def _was_forced_after(self, need: str, folder: str) -> bool:
        upstream = self._inventory.manifest(need)
        own = self._inventory.manifest(folder)
        if upstream is None or own is None:
            return False
        read_by_own_job = own.get("needs_created", {}).get(need)
        return upstream.get("forced", False) and upstream["created"] != read_by_own_job
