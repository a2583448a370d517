"""The record of a training run's later releases: a hash chain, which each release's file points into."""

from collections.abc import Iterable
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

    @classmethod
    def open(cls, path: Path, receipts: Iterable[str]) -> "Ledger":
        """Refuses a ledger that was edited, or that is older than a release that it once recorded."""
        entries = check_format(read_json(path), path)["entries"] if path.exists() else []
        links = [
            _link(entry, before) for entry, before in zip(entries, [{"link": ""}, *entries], strict=False)
        ]
        if links != [entry["link"] for entry in entries] or not set(receipts) <= set(links):
            raise Refused(f"{path} was edited, rolled back or removed. Restore its latest copy.")
        return cls(path, entries)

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
        self.entries.append(
            entry | {"link": _link(entry, self.entries[-1] if self.entries else {"link": ""})}
        )
        return str(self.entries[-1]["link"])

    def finest(self, group: int) -> list[int]:
        """For each round with a release."""
        own = sorted(
            (entry["resolution"], entry["round"]) for entry in self.entries if entry["group"] == group
        )
        return list({round_: resolution for resolution, round_ in own}.values())

    def save(self, eps_run: float, delta: float) -> None:
        write_json(self.path, {"format": FORMAT, "eps_run": eps_run, "delta": delta, "entries": self.entries})


def _link(entry: dict[str, Any], before: dict[str, Any]) -> str:
    content = {name: value for name, value in entry.items() if name != "link"}
    return sha256(strict_json([before["link"], content]).encode()).hexdigest()
