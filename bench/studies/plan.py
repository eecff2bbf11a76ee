"""From a paper and a request to the runs that it takes."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bench.data import catalogue, manifest
from bench.data.dataset import Dataset
from bench.data.loading import HELD_OUT, load_for_training
from bench.data.preparation.definition import DERIVED
from bench.errors import InputError, unknown
from bench.external import Cost
from bench.files import digest, read_yaml
from bench.models.blueprint import Blueprint
from bench.papers.building import blueprint_under, check_code
from bench.papers.library import STUDY, Library
from bench.papers.paper import Paper, PlotLayout, Row, TableLayout
from bench.papers.row_recipes import shares_weights, stated_for
from bench.papers.slips import at, located_in
from bench.studies.intervals import ENOUGH_SEEDS, MOST_SEEDS
from bench.training.external.code import FunctionCode
from bench.training.external.job import ExternalJob
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.weights import start
from bench.workspace import Location, Workspace


class SmokeTest(NamedTuple):
    data: str
    recipe: Mapping[str, Any]


@cache
def smoke_test() -> SmokeTest:
    return SmokeTest(**read_yaml(Path(__file__).with_name("quick.yaml")))


@dataclass(frozen=True)
class StudyPlan:
    paper: Paper
    location: Location | None  # of the data; None where the paper's is missing
    dataset: Dataset | None
    rows: tuple[str, ...]  # those to train
    seeds: int
    quick: bool
    settings: Mapping[str, Any]
    workspace: Workspace
    library: Library
    function_code: Mapping[str, FunctionCode]  # by row, as it was when the study was planned
    costs: Mapping[str, Cost] = field(default_factory=dict)  # that the user states for competitors

    def model(self, row: str | None) -> str:
        """Without a row, the paper's base."""
        model = self.paper.rows[row].model if row else self.paper.base
        assert model is not None
        return model

    def blueprint(self, row: str, recipe: Recipe) -> Blueprint:
        return blueprint_under(recipe, self.model(row), self.library)

    def paper_recipe(self, row: str | None = None) -> Recipe:
        """Without a row, that of the paper's base."""
        stated = self.paper.rows[row] if row else Row(self.paper.base)
        settings = stated_for(self.paper, stated, self.library.papers, self.library.registry)
        return self.library.recipe(stated.model, settings) if stated.model else Recipe().with_settings(settings)

    def recipe_of(self, row: str | None) -> Recipe:
        registry = self.library.registry
        recipe = self.paper_recipe(row)
        if self.quick:
            recipe = recipe.with_values(smoke_test().recipe, "quick")
        kept = self._kept_keys(row) if row else set()
        settings = registry.with_full_keys(self.settings)
        recipe = recipe.with_values({key: value for key, value in settings.items() if key not in kept})

        # Under --quick or --set, a sweep would otherwise show one run at every value.
        if row and (swept := self.paper.rows[row].swept):
            recipe = recipe.with_settings(registry.with_full_keys({swept: self.paper.rows[row].recipe[swept]}))
        return recipe

    def _kept_keys(self, row: str) -> set[str]:
        """Those that the user's settings do not change in this row."""
        # A row that exists to show one setting of prediction keeps it.
        kept = self.paper.rows[row].recipe.keys() & asdict(Recipe().prediction).keys()
        # One family's starting weights are of no use to another.
        is_a_file = str(self.settings.get("weights", start.SCRATCH)).lower() != start.SCRATCH
        first_model = next(iter(self.paper.models.values()), self.paper.base)
        if is_a_file and not shares_weights(self.paper.rows[row], first_model, self.library.registry):
            kept.add("weights")
        return kept

    @cached_property
    def recipe(self) -> Recipe:
        return self.recipe_of(None)

    @cached_property
    def truth(self) -> Dataset:
        """The images on which the rows are scored."""
        assert self.dataset is not None
        is_own = self.has_data(self.paper.data) and self.paper.split in self.dataset.splits
        return self.dataset.split(self.paper.split if is_own else self.dataset.test_split)

    def missing_weights(self, row: str) -> str | None:
        return start.how_to_get(self.recipe_of(row).start.weights, self.workspace, self.library)

    @property
    def missing(self) -> str | None:
        """What is needed before anything can be trained, and how to get it."""
        weights = dict.fromkeys(filter(None, map(self.missing_weights, self.rows)))
        if self.dataset:
            return "\n".join(weights) or None
        other = "Or train on other data with --data PATH, or run the smoke test with --quick."
        return "\n".join([str(how_to_get(self.paper, self.paper.data, self.workspace)), other, *weights])

    @cached_property
    def name(self) -> str:
        """Other data or another recipe gives another name, so that one study never replaces another."""
        if self.dataset is None:
            return "counts"
        if self.quick and not self.settings:
            return "quick"
        data_name = re.sub(r"[^a-z0-9]+", "-", self.dataset.name.lower()).strip("-")[:40]
        stem = "quick" if self.quick else data_name or "data"
        # The base's recipe, and each other that a row has. So a new row, sweep or competitor makes no new study.
        rows = [label for label, row in self.paper.rows.items() if row.model and not (row.swept or row.is_competitor)]
        recipes = [self.recipe, *map(self.recipe_of, rows)]
        values = sorted({digest(each.departures(each.values().keys() - {"compile"})) for each in recipes})
        models = msgspec.to_builtins(self.paper.file.rows) if self.paper.name == STUDY else None
        return f"{stem}-{digest([self.dataset.fingerprints, values, models])[:6]}"

    @property
    def folder(self) -> Path:
        return self.workspace.reports / self.paper.name / self.name

    def command(self, seeds: Mapping[str, int]) -> str:
        """What remakes the study, given how many seeds each of its own rows has."""
        paper = self.paper
        is_of_models = paper.name == STUDY
        words = ["study", *paper.rows, "--base", paper.base] if is_of_models else ["reproduce", paper.name]
        if self.quick:
            words += ["--quick"]
        elif self.location:
            words += ["--data", str(self.location)]
        for key, value in self.settings.items():
            words += ["--set", f"{key}={value}"]
        if trained := [row for row, count in seeds.items() if count]:
            if len(trained) < len(seeds) and not is_of_models:
                words += ["--rows", ",".join(trained)]
            words += ["--seeds", str(max(seeds.values()))]
        return shlex.join(["bench", *words])

    def job(self, row: str, seed: int) -> Job:
        """For a row that has a model."""
        assert self.dataset is not None
        return Job(self.model(row), self.dataset, self.recipe_of(row), seed, self.workspace, self.library)

    def any_job(self, row: str, seed: int) -> Job | ExternalJob:
        if self.paper.rows[row].function is None:
            return self.job(row, seed)
        assert self.dataset is not None
        return ExternalJob(
            paper=self.paper,
            row=row,
            code=self.function_code[row],
            dataset=self.dataset,
            split=self.truth.splits[0],
            recipe=self.recipe_of(row),
            seed=seed,
            workspace=self.workspace,
            library=self.library,
        )

    def has_data(self, name: str) -> bool:
        """Whether the study's data is this one of the paper's sets, in any version."""
        entry = catalogue.entries().get(name)
        if self.dataset is None or entry is None:
            return False
        if self.dataset.name.lower() in catalogue.entries():
            return self.dataset.name.lower() == name
        if self.dataset.notice(DERIVED):  # it may have the published counts, with other splits or classes
            return False
        return "counts" in entry and not manifest.differences(self.dataset, entry)

    def departures(self, wanted: str | None = None) -> list[str]:
        """Why scores cannot be held against the paper's on one of its sets. Guessed values may change freely."""
        wanted = wanted or self.paper.data
        if self.dataset is None or not wanted:
            return []
        reasons = []
        if not self.has_data(wanted):
            reasons.append(f"the data is {self.dataset.name}, not {wanted}")
        elif manifest.differences(self.dataset, catalogue.entries()[wanted]):
            reasons.append(f"the data is another version of {wanted}")
        if self.dataset.notice(HELD_OUT):
            reasons.append("its val split was held out of the training images by bench")
        if changed := self._changed_values():
            reasons.append(f"the recipe has {', '.join(changed)}")
        return reasons

    def _changed_values(self) -> list[str]:
        """Of those that the paper states, each as KEY=VALUE."""
        published = self.paper_recipe()
        ours = self.recipe.values()
        theirs = published.values()
        if ours["weights"] != start.SCRATCH:  # the user's copy may have any name
            ours["weights"] = theirs["weights"]
        origins = published.origins
        stated = [key for key, origin in origins.items() if origin.source == "paper"]
        if self.paper.states_the_defaults:
            stated += [key for key in self.recipe.keys_deciding_weights() if key not in origins]
        return [f"{key}={ours[key]}" for key in ("width", "depth", *stated) if ours[key] != theirs[key]]


def how_to_get(paper: Paper, name: str, workspace: Workspace) -> str | None:
    if about := paper.unpublished.get(name):
        return f"The paper does not publish {name}. The nearest stand-in is --data {about.stand_in}."
    return catalogue.how_to_get(name, workspace)


def plan_studies(
    paper: Paper,
    library: Library,
    quick: bool,
    data: Location | None,
    rows: Sequence[str] | None,
    seeds: int | None,
    settings: Mapping[str, Any] | None,
    workspace: Location,
) -> list[StudyPlan]:
    """One study on `data` or, without it, one on the paper's main set and one on each of its others that is at hand."""
    trainable = paper.trainable_rows
    settings = settings or {}
    for row in rows or ():
        if row not in trainable:
            raise unknown("row", row, trainable)
    if seeds is None:
        seeds = 1 if quick else ENOUGH_SEEDS
    if not (quick or data is not None or paper.data):
        raise InputError(f"{paper.name} names no data of its own. Give --data PATH, or --quick for the smoke test.")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"The number of seeds must be from 1 to {MOST_SEEDS}, not {seeds}.")
    if quick and data is not None:
        raise InputError(
            "--quick runs on its own synthetic frames. For a short run on your data, leave it out and give, "
            "for example, --set width=0.25 --set depth=0.33 --set size=320 --set epochs=10."
        )
    # A mistyped key fails before the data is read.
    Recipe().with_values(settings)
    library.registry.options_for(paper.models.values(), settings)
    check_code(paper, library.registry, paper.models.values())
    function_code = _function_code(paper)

    place = Workspace(workspace)
    plans: list[StudyPlan] = []
    for source in _sources(paper, quick, data, place):
        dataset = None if source is None else load_for_training(source, workspace)
        plan = StudyPlan(paper, source, dataset, (), seeds, quick, settings, place, library, function_code)
        wanted = set(_rows_shown(plan) or trainable)
        is_main = not plans
        if rows and is_main:
            wanted = set(rows)
        elif rows:  # on the paper's other sets, only those of them that it shows there
            wanted &= set(rows)
        if wanted:
            plans.append(replace(plan, rows=tuple(row for row in trainable if row in wanted)))
    return plans


def _function_code(paper: Paper) -> dict[str, FunctionCode]:
    code = {}
    by_function: dict[str, FunctionCode] = {}  # the rows of a sweep share theirs
    for label, row in paper.rows.items():
        if row.function is None:
            continue
        if repr(row.function) not in by_function:
            with located_in(paper.path), at("rows", label, "function"):
                by_function[repr(row.function)] = FunctionCode.read(paper, row.function)
        code[label] = by_function[repr(row.function)]
    return code


def _sources(paper: Paper, quick: bool, data: Location | None, workspace: Workspace) -> list[Location | None]:
    """The data of each study. The first is None if the paper's main set is missing."""
    if quick:
        own = paper.quick.data if paper.quick else ""
        return [own or smoke_test().data]
    if data is not None:
        return [data]
    at_hand = [name for name in paper.datasets if not how_to_get(paper, name, workspace)]
    return [*at_hand] if paper.data in at_hand else [None, *at_hand]


def _rows_shown(plan: StudyPlan) -> list[str]:
    """On one of the paper's own sets, the rows that the paper shows there."""
    paper = plan.paper
    exhibits: list[TableLayout | PlotLayout | None] = [*paper.tables.values(), *paper.plots.values()]
    shown = [each for each in exhibits if each and plan.has_data(each.data or paper.data)]
    return [paper.rows[row].of or row for each in shown for row in each.rows]
