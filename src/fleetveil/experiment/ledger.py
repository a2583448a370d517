"""The record of a training run's later releases: a hash chain, which each release's file points into."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from fleetveil.experiment.store import FORMAT, check_format
from fleetveil.files import read_json, strict_json, write_json
from fleetveil.privacy.secure.gate import Refused


@dataclass
class Ledger:
    path: Path
    entries: list[dict[str, Any]]
    eps_run: float | None  # With every entry charged.

    @classmethod
    def open(cls, path: Path) -> "Ledger":
        """Refuses a ledger that was edited, or that is older than a release that it once recorded."""
        stored = check_format(read_json(path), path) if path.exists() else {"entries": [], "eps_run": None}
        ledger, links = cls(path, stored["entries"], stored["eps_run"]), [""]
        for entry in ledger.entries:
            links.append(_link(entry, links[-1]))
        receipts = {file.name.split(".")[-2] for file in ledger.releases.glob("round-*.npz")}
        whole = links[1:] == [entry["link"] for entry in ledger.entries] and receipts <= set(links)
        if not whole or (
            path.exists() and stored.get("link") != _link({"eps_run": ledger.eps_run}, links[-1])
        ):
            raise Refused(f"{path} was edited, rolled back or removed. Restore its latest copy.")
        return ledger

    @property
    def releases(self) -> Path:
        return self.path.parents[1] / "releases" / self.path.stem

    @property
    def _head(self) -> str:
        return str(self.entries[-1]["link"]) if self.entries else ""

    def charge(self, group: int, round_: int, resolution: int, survivors: str, aggregate: str) -> str:
        """Returns the entry's link. A request that was recorded before adds nothing."""
        entry = {
            "group": group,
            "round": round_,
            "resolution": resolution,
            "survivors": survivors,
            "aggregate": aggregate,
        }
        for earlier in self.entries:
            if (earlier["group"], earlier["round"]) == (group, round_):
                if (earlier["survivors"], earlier["aggregate"]) != (survivors, aggregate):
                    raise Refused(
                        f"Round {round_} was released before, from another aggregate or other survivors: "
                        "the cell has been recomputed to another result. A second release would not be "
                        "covered by its noise."
                    )
                if earlier["resolution"] == resolution:
                    return str(earlier["link"])
        self.entries.append(entry | {"link": _link(entry, self._head)})
        return self._head

    def finest(self, group: int) -> list[int]:
        """For each round with a release."""
        own = sorted(
            (entry["resolution"], entry["round"]) for entry in self.entries if entry["group"] == group
        )
        return list({round_: resolution for resolution, round_ in own}.values())

    def save(self, eps_run: float, delta: float) -> None:
        total = {"eps_run": eps_run, "link": _link({"eps_run": eps_run}, self._head)}
        write_json(self.path, {"format": FORMAT, **total, "delta": delta, "entries": self.entries})


def _link(entry: dict[str, Any], before: str) -> str:
    content = {name: value for name, value in entry.items() if name != "link"}
    return sha256(strict_json([before, content]).encode()).hexdigest()
