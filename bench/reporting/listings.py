"""What is installed, and what a workspace holds."""

from collections.abc import Callable, Iterator

from bench import papers
from bench.data import catalogue
from bench.errors import unknown
from bench.models import registry
from bench.reporting.formats import Panel, Table
from bench.studies.results import list_studies
from bench.training.recipe import CHOICES, Recipe
from bench.training.runs import list_runs, state
from bench.workspace import Location, Workspace

Rows = Iterator[list[str]]


def _papers(workspace: Location) -> Rows:
    for name, paper in papers.installed().items():
        yield [name, paper["data"], ", ".join(paper["tables"]), paper["title"]]


def _models(workspace: Location) -> Rows:
    return ([name, registry.spell_out(name)] for name in registry.models())


def _changes(workspace: Location) -> Rows:
    return ([name, path] for name, path in registry.changes().items())


def _datasets(workspace: Location) -> Rows:
    place = Workspace(workspace)
    for name, entry in catalogue.known(place).items():
        if catalogue.how_to_get(name, place):
            state = "to import" if "manual" in entry else f"needs {entry['from']}" if "from" in entry else "to fetch"
        else:
            state = "prepared" if (place.prepared / name).is_dir() else "made on first use"
        yield [name, state, entry.get("about") or (f"from {entry['from']}" if "from" in entry else "drawn")]


def _runs(workspace: Location) -> Rows:
    for run in list_runs(workspace):
        record, status = run.record, state(run.folder)
        yield [run.folder.name, status, record["model"], record["data"]["name"], str(record["seed"]), run.outline]


def _studies(workspace: Location) -> Rows:
    for study in list_studies(workspace):
        trained = ", ".join(row for row in study.results["rows"] if study.runs(row))
        yield [study.name, study.results["paper"], study.results["written"][:10], trained]


def _settings(workspace: Location) -> Rows:
    for name, group in Recipe().groups().items():
        for key, value in group.items():
            yield [key, name, "the model's" if value is None else str(value).lower(), ", ".join(CHOICES.get(key, ()))]


KINDS: dict[str, tuple[list[str], Callable[[Location], Rows]]] = {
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
    papers.look_in(workspace)
    kinds = [kind] if kind else ["papers", "models", "datasets", "runs"]
    panels = [Panel("", KINDS[each][0], list(KINDS[each][1](workspace))) for each in kinds]
    records = [dict(zip(map(str.lower, panel.header), row, strict=True)) for panel in panels for row in panel.rows]
    return Table([], panels, records=records)
