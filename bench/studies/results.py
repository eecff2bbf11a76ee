"""A study's stored results: one JSON file that holds all that its tables and plots show."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.errors import InputError, unknown
from bench.files import read_versioned
from bench.workspace import Location, Workspace

FORMAT = 1
RESULTS = "results.json"


@dataclass(frozen=True)
class Study:
    folder: Path
    results: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Study":
        return cls(folder, read_versioned(folder / RESULTS, FORMAT))

    @property
    def name(self) -> str:
        return self.folder.name

    def runs(self, row: str) -> list[dict[str, Any]]:
        return self.results["rows"][row]["runs"]

    def caption(self, protocol: str | None = None) -> str:
        data = self.results["data"]
        if data is None:
            return f"Study {self.name}: nothing was trained, because the paper's data is missing."
        seeds = sorted({len(row["runs"]) for row in self.results["rows"].values()} - {0})
        count = " to ".join(map(str, dict.fromkeys(seeds[:1] + seeds[-1:])))
        return (
            f"Study {self.name}: {data['name']}, {data['split']} split ({data['images']:,} images), "
            f"{protocol or self.results['protocol']} protocol, {count} seed{'' if seeds == [1] else 's'}."
        ) + (" A smoke test: it shows that each row learns, not which is better." if self.results["quick"] else "")


def list_studies(workspace: Location = ".") -> list[Study]:
    return [Study.open(path.parent) for path in sorted(Workspace(workspace).reports.glob(f"*/*/{RESULTS}"))]


def find_study(paper: str | None = None, name: str | None = None, workspace: Location = ".") -> Study:
    """The latest study that fits: a real one before a quick one, and either before one that only counted."""
    everything = list_studies(workspace)
    if not everything:
        raise InputError(
            f"There are no results in {Workspace(workspace).reports} yet. "
            f"Make some with 'bench reproduce {paper or 'PAPER'} --quick'."
        )
    studies = [study for study in everything if paper in (None, study.results["paper"])]
    if not studies:
        raise unknown("paper with results", paper, sorted({study.results["paper"] for study in everything}))
    named = [each for each in studies if each.name == name] or [s for s in studies if s.name.startswith(name or "")]
    if not named:
        raise unknown("study", name, [study.name for study in studies])
    return max(named, key=lambda s: (s.results["data"] is not None, not s.results["quick"], s.results["written"]))
