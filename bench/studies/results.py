"""A study's stored results: one JSON file for its tables and curves, and arrays for the figures of its data."""

import json
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError, unknown
from bench.papers.figures import FIGURES
from bench.papers.library import Library
from bench.papers.paper import Sweep, TableLayout
from bench.phrases import listed
from bench.stored import DamagedFile, open_each, read_arrays, read_record
from bench.studies.frames import frame_of
from bench.studies.outdated import outdated_rows
from bench.studies.results_format import FORMAT, FORMER_DEFAULT, Data, Result, Results, RowResults, is_among, parse
from bench.workspace import Location, Workspace

if TYPE_CHECKING:
    import pandas as pd

RESULTS, ARRAYS = "results.json", "figures.npz"
# The data's licence may not let these be shared. The last is what a killed command leaves of one.
WITH_PIXELS = (ARRAYS, *(f"{name}.*" for name, figure in FIGURES.items() if figure.shows_images), ".partial-*")
REMEDY = "Restore it, or repeat the study's command, which makes it again from the runs."


@dataclass(frozen=True)
class Study:
    folder: Path
    stored: Results = field(repr=False)
    library: Library | None = field(default=None, repr=False, compare=False)  # whose code the rows are held against

    @classmethod
    def open(cls, folder: Path, library: Library | None = None) -> "Study":
        return cls(folder, read_record(folder / RESULTS, FORMAT, parse, REMEDY), library)

    @property
    def name(self) -> str:
        return self.folder.name

    @cached_property
    def results(self) -> dict[str, Any]:
        """As plain JSON, for users' programs."""
        return json.loads(json.dumps(self.stored.to_json()))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each score of each seed, and for each count and time."""
        return frame_of(self)

    @property
    def rows(self) -> dict[str, RowResults]:
        return self.stored.rows

    @property
    def data(self) -> Data:
        """Only a study that has runs is sure to have any."""
        assert self.stored.data is not None
        return self.stored.data

    def runs(self, row: str) -> list[Result]:
        return self.rows[row].runs

    def options(self, row: str) -> list[str]:
        """In words, the options of the row's changes that the whole study sets."""
        stored, found = self.stored, []
        for key, setting in stored.recipe.items():
            if key not in self.rows[row].recipe and is_among(
                key.rpartition(".")[0], self.rows[row].changes, stored.paper
            ):
                why = f" ({FORMER_DEFAULT})" if setting.reason == FORMER_DEFAULT else ""
                found.append(f"{key.removeprefix(f'{stored.paper}.')}={setting.value}{why}")
        return found

    @cached_property
    def all_runs(self) -> list[Result]:
        return [run for row in self.rows.values() for run in row.runs]

    @cached_property
    def arrays(self) -> dict[str, Any]:
        try:
            return read_arrays(self.folder / ARRAYS, ("label", "size", "image_area"))
        except DamagedFile as error:
            raise DamagedFile(f"{error} {REMEDY}") from None

    def is_stale(self, row: str) -> bool:
        """Whether the row's result is from older code, or was scored against other labels and could not be renewed."""
        return self.was_stale(row) or row in self._outdated

    def was_stale(self, row: str) -> bool:
        """When the study was written, so that its examples and heat maps may be of other images."""
        return any(run.stale for run in self.runs(row))

    @cached_property
    def _outdated(self) -> set[str]:
        if self.library is None:
            return set()
        workspace = Workspace(self.folder.parents[2])
        return outdated_rows(self.rows, workspace.runs, self.library)

    @property
    def leaks(self) -> bool | None:
        """None if the splits were not checked."""
        data = self.stored.data
        return bool(data.leak_check.leaks) if data and data.leak_check else None

    @property
    def is_a_papers(self) -> bool:
        return bool(self.stored.citation)

    @property
    def trained_rows(self) -> list[str]:
        return [label for label, row in self.rows.items() if row.runs and row.has_own_runs]

    def drawn_rows(self, plot: str) -> list[str]:
        """Those of a figure's rows that had a current result when it was written, or else the first two that did."""
        own = [row for row in self.stored.plots[plot].rows if self.runs(row) and not self.was_stale(row)]
        return own or [row for row in self.trained_rows if not self.was_stale(row)][:2]

    def sweep_of(self, table: TableLayout) -> Sweep | None:
        """The one that made this table, if any."""
        plots = (self.stored.plots.get(name) for name, each in self.stored.tables.items() if each is table)
        return next((plot.sweep for plot in plots if plot), None)

    def lacks_arrays(self, exhibit: str | None) -> bool:
        needs_arrays = exhibit in FIGURES and FIGURES[exhibit].needs_arrays
        return needs_arrays and not (self.folder / ARRAYS).exists()

    def fitness(self, exhibit: str | None) -> tuple[bool, bool, bool, bool, str]:
        """Of several studies, the greatest is the one to show."""
        stored = self.stored
        layout = stored.plots.get(exhibit or "") or stored.tables.get(exhibit or "")
        is_listed = layout is not None or exhibit == "effects" or (exhibit == "claims" and self.is_a_papers)
        has_it = is_listed and not self.lacks_arrays(exhibit)
        is_trained = bool(self.all_runs)
        has_its_data = layout is not None and layout.has_its_data and is_trained
        return has_it, is_trained, has_its_data, not stored.quick, stored.written

    def caption(self, protocol: str | None = None) -> str:
        data = self.stored.data
        if data is None:
            return f"Study {self.name}: nothing was trained, because the paper's data is missing."
        caption = (
            f"Study {self.name}: {data.name}, {data.split} split ({data.images:,} images), "
            f"{protocol or self.stored.protocol} protocol, {self._seeds_in_words()}."
        )
        options = [option for row in self.trained_rows for option in self.options(row)]
        if options:
            caption += f" With {listed(list(dict.fromkeys(options)))}."
        if self.leaks:
            caption += " Its splits leak."
        if stale := [row for row in self.rows if self.is_stale(row)]:
            caption += f" Stale: {listed(stale)}."
        if self.stored.quick:
            caption += " A smoke test: it shows that each row learns, not which is better."
        return caption

    def _seeds_in_words(self) -> str:
        counts = {len(row.runs) for row in self.rows.values() if row.runs}
        if not counts:
            return "no seeds"
        if len(counts) > 1:
            return f"{min(counts)} to {max(counts)} seeds"
        return "1 seed" if counts == {1} else f"{max(counts)} seeds"


def list_studies(workspace: Location, library: Library, need_one: bool = False) -> list[Study]:
    folders = sorted(path.parent for path in Workspace(workspace).reports.glob(f"*/*/{RESULTS}"))
    return open_each(folders, partial(Study.open, library=library), need_one)


def find_study(
    paper: str | None = None, name: str | None = None, workspace: Location = ".", exhibit: str | None = None
) -> Study:
    """The latest study that has the exhibit: a real one before a quick one, and either before one that only counted."""
    return best_of(studies_in(workspace, Library.open_for_results(workspace)), paper, name, exhibit)


def studies_in(workspace: Location, library: Library) -> list[Study]:
    """As `list_studies`, but there must be one."""
    if studies := list_studies(workspace, library, need_one=True):
        return studies
    reports = Workspace(workspace).reports
    raise InputError(f"There are no results in {reports} yet. Make some with 'bench reproduce PAPER --quick'.")


def best_of(everything: list[Study], paper: str | None, name: str | None, exhibit: str | None) -> Study:
    studies = [study for study in everything if paper in (None, study.stored.paper)]
    if not studies:
        raise unknown("paper with results", paper, sorted({study.stored.paper for study in everything}))
    named = [study for study in studies if study.name == name]
    if not named:
        named = [study for study in studies if study.name.startswith(name or "")]
    if not named:
        raise unknown("study", name, [study.name for study in studies])
    return max(named, key=lambda study: study.fitness(exhibit))
