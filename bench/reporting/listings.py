"""What is installed, and what a workspace holds."""

from collections.abc import Callable, Iterator

from bench.data import catalogue
from bench.errors import unknown
from bench.papers.library import Library
from bench.reporting.formats import Panel, Table
from bench.studies.results import list_studies
from bench.training.recipe import CHOICES, Recipe
from bench.training.runs import list_runs
from bench.workspace import Location, Workspace

Rows = Iterator[list[str]]


def _papers(workspace: Location, library: Library) -> Rows:
    for name, paper in library.papers.items():
        yield [name, paper.data, ", ".join(paper.tables), paper.title]


def _models(workspace: Location, library: Library) -> Rows:
    return ([name, library.registry.spell_out(name)] for name in library.registry.models)


def _changes(workspace: Location, library: Library) -> Rows:
    for name, path in library.registry.changes.items():
        yield [name, *library.to_stored([path])]


def _datasets(workspace: Location, library: Library) -> Rows:
    place = Workspace(workspace)
    for name, entry in catalogue.known(place).items():
        if catalogue.how_to_get(name, place):
            state = "to import" if "manual" in entry else f"needs {entry['from']}" if "from" in entry else "to fetch"
        else:
            state = "prepared" if (place.prepared / name).is_dir() else "made on first use"
        yield [name, state, entry.get("about") or (f"from {entry['from']}" if "from" in entry else "drawn")]


def _runs(workspace: Location, library: Library) -> Rows:
    for run in list_runs(workspace, library):
        facts = run.facts
        yield [run.folder.name, run.state, facts.model, facts.data.name, str(facts.seed), run.outline]


def _studies(workspace: Location, library: Library) -> Rows:
    for study in list_studies(workspace, library):
        trained = ", ".join(row for row in study.rows if study.runs(row))
        yield [study.name, study.stored.paper, study.stored.written[:10], trained]


def _settings(workspace: Location, library: Library) -> Rows:
    for name, group in Recipe().groups().items():
        for key, value in group.items():
            yield [key, name, "the model's" if value is None else str(value).lower(), ", ".join(CHOICES.get(key, ()))]


KINDS: dict[str, tuple[list[str], Callable[[Location, Library], Rows]]] = {
    "papers": (["Paper", "Data", "Tables", "Title"], _papers),
    "models": (["Model", "Is"], _models),
    "changes": (["Change", "Code"], _changes),
    "datasets": (["Dataset", "State", "About"], _datasets),
    "runs": (["Run", "State", "Model", "Data", "Seed", "Recipe"], _runs),
    "studies": (["Study", "Paper", "Date", "Trained"], _studies),
    "settings": (["Key", "Group", "Default", "Choices"], _settings),
}


def listing(kind: str | None = None, workspace: Location = ".") -> Table:
    """One kind of thing or, by default, the papers, models, datasets and runs."""
    if kind is not None and kind not in KINDS:
        raise unknown("list", kind, KINDS)
    kinds = [kind] if kind else ["papers", "models", "datasets", "runs"]
    library = Library.open_for_results(workspace) if kind in ("runs", "studies") else Library.open(workspace)
    panels = []
    for each in kinds:
        header, rows_of = KINDS[each]
        panels.append(Panel("", header, list(rows_of(workspace, library))))
    records = [dict(zip(map(str.lower, panel.header), row, strict=True)) for panel in panels for row in panel.rows]
    return Table([], panels, records=records)
