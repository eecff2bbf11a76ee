"""A study's stored results: one JSON file for its tables and curves, and arrays for the figures of its data."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.errors import InputError, unknown
from bench.files import read_versioned
from bench.workspace import Location, Workspace

FORMAT = 2
RESULTS, ARRAYS = "results.json", "figures.npz"
FROM_ARRAYS = ("sizes", "detections", "occluded", "gradcam")


@dataclass(frozen=True)
class Study:
    folder: Path
    results: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Study":
        return cls(folder, _migrated(read_versioned(folder / RESULTS, FORMAT)))

    @property
    def name(self) -> str:
        return self.folder.name

    def runs(self, row: str) -> list[dict[str, Any]]:
        return self.results["rows"][row]["runs"]

    @cached_property
    def arrays(self) -> dict[str, Any]:
        import numpy as np  # a table needs none

        return dict(np.load(self.folder / ARRAYS))

    @property
    def is_a_papers(self) -> bool:
        return bool(self.results["citation"])

    @property
    def trained_rows(self) -> list[str]:
        return [label for label, row in self.results["rows"].items() if row["runs"] and row["model"] and not row["of"]]

    def drawn_rows(self, plot: str) -> list[str]:
        """Those of a figure's rows that have a result or, if none has, the first two that do."""
        return [row for row in self.results["plots"][plot]["rows"] if self.runs(row)] or self.trained_rows[:2]

    def lacks_arrays(self, exhibit: str | None) -> bool:
        return exhibit in FROM_ARRAYS and not (self.folder / ARRAYS).exists()

    def fitness(self, exhibit: str | None) -> tuple[bool, bool, bool, bool, str]:
        """Of several studies, the greatest is the one to show."""
        results = self.results
        has_it = (
            exhibit in results["tables"] or exhibit in results["plots"] or (exhibit == "claims" and self.is_a_papers)
        )
        has_it = has_it and not self.lacks_arrays(exhibit)
        has_its_data = (results["tables"] | results["plots"]).get(exhibit, {}).get("has_its_data", False)
        is_trained = any(map(self.runs, results["rows"]))
        return has_it, is_trained, has_its_data and is_trained, not results["quick"], results["written"]

    def caption(self, protocol: str | None = None) -> str:
        data = self.results["data"]
        if data is None:
            return f"Study {self.name}: nothing was trained, because the paper's data is missing."
        seeds = sorted({len(row["runs"]) for row in self.results["rows"].values()} - {0})
        count = " to ".join(map(str, dict.fromkeys(seeds[:1] + seeds[-1:]))) or "no"
        return (
            f"Study {self.name}: {data['name']}, {data['split']} split ({data['images']:,} images), "
            f"{protocol or self.results['protocol']} protocol, {count} seed{'' if seeds == [1] else 's'}."
        ) + (" A smoke test: it shows that each row learns, not which is better." if self.results["quick"] else "")


def _migrated(results: dict[str, Any]) -> dict[str, Any]:
    if results["format"] == 1:
        results["command"] = None
        for table in results["tables"].values():
            table |= {"departures": results["departures"], "has_its_data": not results["departures"]}
        for plot in results["plots"].values():
            plot["rows"] = list(plot["curves"].values())
        for row in results["rows"].values():
            row |= {"model": "+".join([results["base"], *row["changes"]]), "of": None, "recipe": {}, "latency": None}
            row["runs"] = [run | {"extras": {}} for run in row["runs"]]
    return results


def list_studies(workspace: Location = ".") -> list[Study]:
    return [Study.open(path.parent) for path in sorted(Workspace(workspace).reports.glob(f"*/*/{RESULTS}"))]


def find_study(
    paper: str | None = None, name: str | None = None, workspace: Location = ".", exhibit: str | None = None
) -> Study:
    """The latest study that has the exhibit: a real one before a quick one, and either before one that only counted."""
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
    return max(named, key=lambda study: study.fitness(exhibit))
