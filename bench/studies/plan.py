"""From a paper and a request to the runs that it takes."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bench import papers
from bench.data import catalogue, manifest
from bench.data.dataset import Dataset
from bench.data.definition import DERIVED
from bench.data.loading import HELD_OUT, load_for_training
from bench.errors import InputError, unknown
from bench.files import digest, read_yaml
from bench.models import registry
from bench.studies.intervals import ENOUGH_SEEDS, MOST_SEEDS
from bench.studies.paper_file import checked
from bench.training import start
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Location, Workspace

QUICK = Path(__file__).with_name("quick.yaml")


@dataclass(frozen=True)
class StudyPlan:
    source: papers.Paper
    location: Location | None  # of the data; None where the paper's is missing
    dataset: Dataset | None
    rows: tuple[str, ...]  # those to train
    seeds: int
    quick: bool
    settings: Mapping[str, Any]
    workspace: Workspace

    @property
    def paper(self) -> str:
        return self.source["name"]

    def model(self, row: str | None) -> str:
        return self.source["rows"][row].model if row else self.source["base"]

    def paper_recipe(self, row: str | None = None) -> Recipe:
        return Recipe.of(self.model(row), self.source["recipe"], self.source["rows"][row].recipe if row else {})

    def recipe_of(self, row: str | None) -> Recipe:
        recipe = self.paper_recipe(row).with_values(read_yaml(QUICK)["recipe"] if self.quick else {}, "quick")
        own = self.source["rows"][row].recipe if row else {}
        kept = own.keys() & asdict(recipe.prediction).keys()  # a row that exists to show one setting keeps it
        # One family's starting weights are of no use to another.
        is_a_file = str(self.settings.get("weights", start.SCRATCH)).lower() != start.SCRATCH
        if is_a_file and row and _family(self.model(row)) != _family(self.model(next(iter(self.source["rows"])))):
            kept.add("weights")
        return recipe.with_values({key: value for key, value in self.settings.items() if key not in kept})

    @cached_property
    def recipe(self) -> Recipe:
        return self.recipe_of(None)

    @cached_property
    def truth(self) -> Dataset:
        """The images on which the rows are scored."""
        assert self.dataset is not None
        is_own = self.has_data(self.source["data"]) and self.source.get("split") in self.dataset.splits
        return self.dataset.split(self.source["split"] if is_own else self.dataset.test_split)

    def missing_weights(self, row: str) -> str | None:
        return start.how_to_get(self.recipe_of(row).start.weights, self.workspace)

    @property
    def missing(self) -> str | None:
        """What is needed before anything can be trained, and how to get it."""
        weights = dict.fromkeys(filter(None, map(self.missing_weights, self.rows)))
        if self.dataset:
            return "\n".join(weights) or None
        other = "Or train on other data with --data PATH, or run the smoke test with --quick."
        return "\n".join([str(how_to_get(self.source, self.source["data"], self.workspace)), other, *weights])

    @cached_property
    def name(self) -> str:
        """Other data or another recipe gives another name, so that one study never replaces another."""
        if self.dataset is None:
            return "counts"
        if self.quick and not self.settings:
            return "quick"
        stem = "quick" if self.quick else re.sub(r"[^a-z0-9]+", "-", self.dataset.name.lower()).strip("-")[:40]
        # The base's recipe, and each other that a row has. So a new row of a paper does not make a new study.
        recipes = [self.recipe, *(self.recipe_of(label) for label, row in self.source["rows"].items() if row.model)]
        values = sorted({digest(each.departures(each.values().keys() - {"compile"})) for each in recipes})
        return f"{stem or 'data'}-{digest([self.dataset.fingerprints, values, self.source.get('models')])[:6]}"

    @property
    def folder(self) -> Path:
        return self.workspace.reports / self.paper / self.name

    def command(self, seeds: Mapping[str, int]) -> str:
        """What remakes the study, given how many seeds each of its own rows has."""
        models = self.source.get("models")
        words = ["study", *models, "--base", self.source["base"]] if models else ["reproduce", self.paper]
        words += ["--quick"] if self.quick else ["--data", str(self.location)] if self.location else []
        words += [word for key, value in self.settings.items() for word in ("--set", f"{key}={value}")]
        if trained := [row for row, count in seeds.items() if count]:
            words += ["--rows", ",".join(trained)] * (len(trained) < len(seeds) and not models)
            words += ["--seeds", str(max(seeds.values()))]
        return shlex.join(["bench", *words])

    def job(self, row: str, seed: int) -> Job:
        assert self.dataset is not None
        return Job(self.model(row), self.dataset, self.recipe_of(row), seed, self.workspace)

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
        if self.dataset is None or not (wanted := wanted or self.source["data"]):
            return []
        reasons = []
        if not self.has_data(wanted):
            reasons.append(f"the data is {self.dataset.name}, not {wanted}")
        elif manifest.differences(self.dataset, catalogue.entries()[wanted]):
            reasons.append(f"the data is another version of {wanted}")
        if self.dataset.notice(HELD_OUT):
            reasons.append("its val split was held out of the training images by bench")
        published = self.paper_recipe()
        ours, theirs = self.recipe.values(), published.values()
        if ours["weights"] != start.SCRATCH:  # the user's copy may have any name
            ours["weights"] = theirs["weights"]
        origins = published.origins
        stated = [key for key, origin in origins.items() if origin.source == "paper"]
        if self.source.get("states_the_defaults"):
            stated += [key for group in self.recipe.deciding_weights().values() for key in group if key not in origins]
        changed = [f"{key}={ours[key]}" for key in ("width", "depth", *stated) if ours[key] != theirs[key]]
        return [*reasons, f"the recipe has {', '.join(changed)}"] if changed else reasons


def _family(model: str) -> str:
    """The module of its baseline's design."""
    return registry.baselines()[registry.baseline_of(model)].design.partition(":")[0]


def how_to_get(paper: papers.Paper, name: str, workspace: Workspace) -> str | None:
    if about := paper["unpublished"].get(name):
        return f"The paper does not publish {name}. The nearest stand-in is --data {about['stand_in']}."
    return catalogue.how_to_get(name, workspace)


def datasets_of(paper: papers.Paper) -> list[str]:
    """The paper's main set first."""
    return list(
        dict.fromkeys([paper["data"], *(table.get("data", paper["data"]) for table in paper["tables"].values())])
    )


def paper_named(name: str, workspace: Location) -> papers.Paper:
    papers.look_in(workspace)
    if name not in papers.installed():
        raise unknown("paper", name, papers.installed())
    return checked(papers.installed()[name])


def plan_studies(
    paper: papers.Paper,
    quick: bool,
    data: Location | None,
    rows: Sequence[str] | None,
    seeds: int | None,
    settings: Mapping[str, Any] | None,
    workspace: Location,
) -> list[StudyPlan]:
    """One study on `data` or, without it, one on the paper's main set and one on each of its others that is at hand."""
    trainable = [label for label, row in paper["rows"].items() if row.model and not row.of]
    for row in rows or ():
        if row not in trainable:
            raise unknown("row", row, trainable)
    seeds = (1 if quick else ENOUGH_SEEDS) if seeds is None else seeds
    if not (quick or data is not None or paper["data"]):
        raise InputError(f"{paper['name']} names no data of its own. Give --data PATH, or --quick for the smoke test.")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"The number of seeds must be from 1 to {MOST_SEEDS}, not {seeds}.")
    if quick and data is not None:
        raise InputError(
            "--quick runs on its own synthetic frames. For a short run on your data, leave it out and give, "
            "for example, --set width=0.25 --set depth=0.33 --set size=320 --set epochs=10."
        )
    Recipe().with_values(settings or {})  # a mistyped key fails before the data is read
    registry.options_for([paper["rows"][row].model for row in trainable], settings or {})

    place = Workspace(workspace)
    sources: list[Location | None] = [(read_yaml(QUICK) | paper["quick"])["data"] if quick else data]
    if sources == [None]:
        main, *others = (None if how_to_get(paper, name, place) else name for name in datasets_of(paper))
        sources = [main, *filter(None, others)]
    plans: list[StudyPlan] = []
    for source in sources:
        dataset = None if source is None else load_for_training(source, workspace)
        plan = StudyPlan(paper, source, dataset, (), seeds, quick, settings or {}, place)
        wanted = set(_rows_shown(plan) or trainable)
        if rows:  # on the paper's other sets, only those of them that it shows there
            wanted = wanted & set(rows) if plans else set(rows)
        plans += [replace(plan, rows=tuple(row for row in trainable if row in wanted))] if wanted else []
    return plans


def _rows_shown(plan: StudyPlan) -> list[str]:
    """On one of the paper's own sets, the rows that the paper shows there."""
    paper = plan.source
    exhibits = [each for each in (*paper["tables"].values(), *paper["plots"].values()) if each]
    shown = (each for each in exhibits if plan.has_data(each.get("data", paper["data"])))
    return [paper["rows"][row].of or row for each in shown for row in each.get("rows", ())]
