"""From a paper and a request to the runs that it takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import papers
from bench.data import catalogue, manifest
from bench.data.dataset import Dataset
from bench.data.loading import HELD_OUT, load_for_training
from bench.errors import InputError, unknown
from bench.files import digest, read_yaml
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Location, Workspace

MAX_SEEDS = 100


@dataclass(frozen=True)
class StudyPlan:
    paper: str
    recipe: Recipe
    dataset: Dataset | None  # None where the paper's data is missing
    rows: tuple[str, ...]  # those to train
    seeds: int
    quick: bool
    workspace: Workspace

    @property
    def source(self) -> dict[str, Any]:
        return papers.installed()[self.paper]

    @property
    def paper_recipe(self) -> Recipe:
        return Recipe.from_json(self.source["recipe"])

    @property
    def missing(self) -> str | None:
        if self.dataset:
            return None
        return (
            f"{catalogue.how_to_get(self.source['data'], self.workspace)}\n"
            "Or train on other data with --data PATH, or run the smoke test with --quick."
        )

    @property
    def name(self) -> str:
        """Other data or another recipe gives another name, so that one study never replaces another."""
        if self.dataset is None:
            return "counts"
        if self.quick and all(origin.source != "user" for origin in self.recipe.origins.values()):
            return "quick"
        stem = "quick" if self.quick else re.sub(r"[^a-z0-9]+", "-", self.dataset.name.lower()).strip("-")[:40]
        content = self.dataset.fingerprints
        values = {key: value for key, value in self.recipe.values().items() if key != "compile"}
        return f"{stem or 'data'}-{digest([content, values])[:6]}"

    def job(self, row: str, seed: int) -> Job:
        assert self.dataset is not None
        return Job(f"{self.paper}:{row}", self.dataset, self.recipe, seed, self.workspace)

    def departures(self) -> list[str]:
        """Why the study's scores cannot be held against the paper's. Guessed values may change freely."""
        if self.dataset is None:
            return []
        reasons, wanted = [], self.source["data"]
        if manifest.differences(self.dataset, catalogue.entries()[wanted]):
            is_namesake = self.dataset.name.lower() == wanted
            reasons.append(
                f"the data is {'another version of' if is_namesake else f'{self.dataset.name}, not'} {wanted}"
            )
        if self.dataset.notice(HELD_OUT):
            reasons.append("its val split was held out of the training images by bench")
        ours, theirs = self.recipe.values(), self.paper_recipe.values()
        stated = [key for key, origin in self.paper_recipe.origins.items() if origin.source == "paper"]
        changed = [f"{key}={ours[key]}" for key in ("width", "depth", *stated) if ours[key] != theirs[key]]
        return [*reasons, f"the recipe has {', '.join(changed)}"] if changed else reasons


def plan_study(
    paper: str,
    quick: bool,
    data: Location | None,
    rows: Sequence[str] | None,
    seeds: int,
    settings: Mapping[str, Any] | None,
    workspace: Location,
) -> StudyPlan:
    if paper not in papers.installed():
        raise unknown("paper", paper, papers.installed())
    source = papers.installed()[paper]
    for row in rows or ():
        if row not in source["rows"]:
            raise unknown("row", row, source["rows"])
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"The number of seeds must be from 1 to {MAX_SEEDS}, not {seeds}.")
    if quick and data is not None:
        raise InputError(
            "--quick runs on its own synthetic frames. For a short run on your data, leave it out and give, "
            "for example, --set width=0.25 --set depth=0.33 --set size=320 --set epochs=10."
        )

    recipe = Recipe.from_json(source["recipe"])
    if quick:
        preset = read_yaml(Path(__file__).with_name("quick.yaml"))
        recipe, data = recipe.with_values(preset["recipe"], "quick"), preset["data"]
    recipe = recipe.with_values(settings or {})

    is_missing = data is None and catalogue.how_to_get(source["data"], Workspace(workspace))
    dataset = None if is_missing else load_for_training(source["data"] if data is None else data, workspace)
    chosen = tuple(row for row in source["rows"] if not rows or row in rows)
    return StudyPlan(paper, recipe, dataset, chosen, seeds, quick, Workspace(workspace))
