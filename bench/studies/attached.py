"""Competitors' predictions. A study keeps a copy, so that it can score them again when the labels change."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bench.data.dataset import Detections
from bench.data.predictions import run_folder
from bench.errors import InputError, unknown
from bench.external import Cost
from bench.papers.paper import Row
from bench.progress import note
from bench.scoring.inputs import AS_WRITTEN, read_submission
from bench.stored import DamagedFile
from bench.studies.measuring import Scorer
from bench.studies.plan import StudyPlan
from bench.studies.results import RESULTS, Study
from bench.studies.results_format import Result, RowResults
from bench.training.external.exchange import checked_cost
from bench.workspace import Location, keep_out_of_git

COPIES = "attached-*.npz"

Attachments = Mapping[str, Sequence[Location]]  # for a competitor's row, one file of predictions a seed


class Attached(NamedTuple):
    file: str
    detections: Detections

    @property
    def copy(self) -> str:
        """The name of its copy, by content."""
        found = self.detections
        content = b"".join(column.tobytes() for column in (found.image, found.label, found.xywh, found.score))
        return COPIES.replace("*", hashlib.sha256(content).hexdigest()[:16])


def with_attachments(
    plans: Sequence[StudyPlan], attach: Attachments, costs: Mapping[str, Cost], rows: Sequence[str] | None
) -> list[StudyPlan]:
    """A competitor that has predictions is not trained, unless `rows` names it. New ones go to the first study."""
    main, *others = plans
    competitors = [label for label, row in main.paper.rows.items() if row.is_competitor]
    for label in (*attach, *costs):
        if label not in competitors:
            raise unknown("competitor", label, competitors)
    others = [_with_attachments(plan, {}, {}, rows or ()) for plan in others]
    return [_with_attachments(main, attach, costs, rows or ()), *others]


def _with_attachments(
    plan: StudyPlan, attach: Attachments, costs: Mapping[str, Cost], to_train: Sequence[str]
) -> StudyPlan:
    stored = _stored_competitors(plan)
    held = {label for label, row in stored.items() if any(run.key is None for run in row.runs)}
    attached = {*attach, *held.difference(to_train)}
    rows = plan.paper.rows | dict.fromkeys(attached, Row(None, is_competitor=True))

    stated = {label: row.stated_cost for label, row in stored.items() if row.stated_cost and not row.function}
    for label, cost in costs.items():
        if rows[label].has_own_runs:
            raise InputError(f"{label!r} is trained, and its cost comes from that. Attach predictions to it first.")
        stated[label] = checked_cost(cost, plan.recipe.plan.size, stated.get(label))
    return dataclasses.replace(
        plan,
        paper=replace(plan.paper, rows=rows),
        rows=tuple(label for label in plan.rows if label not in attached),
        costs=stated,
    )


def _stored_competitors(plan: StudyPlan) -> dict[str, RowResults]:
    competitors = [label for label, row in plan.paper.rows.items() if row.is_competitor]
    if not (competitors and (plan.folder / RESULTS).exists()):
        return {}
    try:
        rows = Study.open(plan.folder).rows
    except DamagedFile:  # which is reported when the results are gathered
        return {}
    return {label: rows[label] for label in competitors if label in rows}


def read_attached(plan: StudyPlan, attach: Attachments) -> dict[str, list[Attached]]:
    if attach and plan.dataset is None:
        raise InputError(f"Predictions cannot be scored without the data. {plan.missing}")
    return {label: _seeds(plan, paths) for label, paths in attach.items()}


def _seeds(plan: StudyPlan, paths: Sequence[Location]) -> list[Attached]:
    seeds = []
    first_with: dict[str, Location] = {}
    for path in paths:
        try:
            seed = Attached(Path(path).name, read_submission(path, plan.truth, None).detections)
        except InputError as error:
            raise InputError(str(error).removesuffix(AS_WRITTEN)) from None
        if (copy := seed.copy) in first_with:
            raise InputError(f"{first_with[copy]} and {path} hold the same detections, so they are not two seeds.")
        first_with[copy] = path
        seeds.append(seed)
    return seeds


def results_of(folder: Path, scorer: Scorer, seeds: list[Attached]) -> list[Result]:
    results = []
    for seed, each in enumerate(seeds):
        run_folder.save(keep_out_of_git(folder, COPIES) / each.copy, each.detections, scorer.truth.images, {})
        results.append(replace(scorer.of_detections(each.detections), seed=seed, file=each.file, copy=each.copy))
    return results


def renewed(folder: Path, scorer: Scorer, result: Result) -> Result:
    """Scored again if the labels or the scorer have changed, and its copy is still there."""
    if result.stamp == scorer.basis or result.copy is None or not (folder / result.copy).exists():
        return result
    try:
        found = run_folder.load(folder / result.copy).detections
    except DamagedFile as error:
        note(f"{error} Attach {result.file} again.")
        return result
    return replace(scorer.of_detections(found), seed=result.seed, file=result.file, copy=result.copy)


def remove_replaced_copies(folder: Path, before: Mapping[str, RowResults], after: Mapping[str, RowResults]) -> None:
    """From a study's rows, as they were and are. Other copies stay, for a results.json that may yet be restored."""
    replaced = _copies(before) - _copies(after)
    for path in folder.glob(COPIES):
        if path.name in replaced:
            path.unlink()


def _copies(rows: Mapping[str, RowResults]) -> set[str]:
    return {result.copy for row in rows.values() for result in row.runs if result.copy}
