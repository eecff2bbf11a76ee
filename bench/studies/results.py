"""A study's stored results: one JSON file for its tables and curves, and arrays for the figures of its data."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from bench.errors import InputError, unknown
from bench.phrases import listed
from bench.stored import DamagedFile, open_each, read_arrays, read_record
from bench.studies.results_format import FORMAT, check, migrated
from bench.workspace import Location, Workspace

RESULTS, ARRAYS = "results.json", "figures.npz"
FROM_ARRAYS = ("sizes", "detections", "occluded", "gradcam")
# The data's licence may not let these be shared. The last is what a killed command leaves of one.
WITH_PIXELS = (ARRAYS, "detections.*", "occluded.*", "gradcam.*", ".partial-*")
REMEDY = "Restore it, or repeat the study's command, which makes it again from the runs."


@dataclass(frozen=True)
class Study:
    folder: Path
    results: dict[str, Any]
    workspace: Workspace | None = None  # if given, the rows are held against its code as it is now

    @classmethod
    def open(cls, folder: Path, workspace: Workspace | None = None) -> "Study":
        return cls(folder, migrated(read_record(folder / RESULTS, FORMAT, check, REMEDY)), workspace)

    @property
    def name(self) -> str:
        return self.folder.name

    def runs(self, row: str) -> list[dict[str, Any]]:
        return self.results["rows"][row]["runs"]

    @cached_property
    def all_runs(self) -> list[dict[str, Any]]:
        return [run for row in self.results["rows"].values() for run in row["runs"]]

    @cached_property
    def arrays(self) -> dict[str, Any]:
        try:
            return read_arrays(self.folder / ARRAYS, ("label", "size", "image_area"))
        except DamagedFile as error:
            raise DamagedFile(f"{error} {REMEDY}") from None

    def is_stale(self, row: str) -> bool:
        """Whether the row's result is from older code, or was scored against other labels and could not be renewed."""
        return self._was_stale(row) or row in self._outdated

    def _was_stale(self, row: str) -> bool:
        """When the study was written, so that its examples and heat maps may be of other images."""
        return any(run.get("stale") for run in self.runs(row))

    @cached_property
    def _outdated(self) -> set[str]:
        from bench.studies.outdated import outdated_rows  # a list of studies needs no model's code

        return outdated_rows(self.results["rows"], self.workspace) if self.workspace else set()

    @property
    def leaks(self) -> bool | None:
        """None if the splits were not checked."""
        leak_check = (self.results["data"] or {}).get("leak_check")
        return bool(leak_check["leaks"]) if leak_check else None

    @property
    def is_a_papers(self) -> bool:
        return bool(self.results["citation"])

    @property
    def trained_rows(self) -> list[str]:
        return [label for label, row in self.results["rows"].items() if row["runs"] and row["model"] and not row["of"]]

    def drawn_rows(self, plot: str) -> list[str]:
        """Those of a figure's rows that had a current result when it was written, or else the first two that did."""
        own = [row for row in self.results["plots"][plot]["rows"] if self.runs(row) and not self._was_stale(row)]
        return own or [row for row in self.trained_rows if not self._was_stale(row)][:2]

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
        caption = (
            f"Study {self.name}: {data['name']}, {data['split']} split ({data['images']:,} images), "
            f"{protocol or self.results['protocol']} protocol, {count} seed{'' if seeds == [1] else 's'}."
        )
        if self.leaks:
            caption += " Its splits leak."
        if stale := [row for row in self.results["rows"] if self.is_stale(row)]:
            caption += f" Stale: {listed(stale)}."
        if self.results["quick"]:
            caption += " A smoke test: it shows that each row learns, not which is better."
        return caption


def list_studies(workspace: Location = ".") -> list[Study]:
    return _opened(Workspace(workspace), need_one=False)


def _opened(workspace: Workspace, need_one: bool) -> list[Study]:
    folders = sorted(path.parent for path in workspace.reports.glob(f"*/*/{RESULTS}"))
    return open_each(folders, partial(Study.open, workspace=workspace), need_one)


def find_study(
    paper: str | None = None, name: str | None = None, workspace: Location = ".", exhibit: str | None = None
) -> Study:
    """The latest study that has the exhibit: a real one before a quick one, and either before one that only counted."""
    return best_of(studies_in(workspace), paper, name, exhibit)


def studies_in(workspace: Location) -> list[Study]:
    """As `list_studies`, but there must be one."""
    if studies := _opened(Workspace(workspace), need_one=True):
        return studies
    reports = Workspace(workspace).reports
    raise InputError(f"There are no results in {reports} yet. Make some with 'bench reproduce PAPER --quick'.")


def best_of(everything: list[Study], paper: str | None, name: str | None, exhibit: str | None) -> Study:
    studies = [study for study in everything if paper in (None, study.results["paper"])]
    if not studies:
        raise unknown("paper with results", paper, sorted({study.results["paper"] for study in everything}))
    named = [each for each in studies if each.name == name] or [s for s in studies if s.name.startswith(name or "")]
    if not named:
        raise unknown("study", name, [study.name for study in studies])
    return max(named, key=lambda study: study.fitness(exhibit))
