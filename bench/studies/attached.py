"""Competitors' predictions. A study keeps a copy, so that it can score them again when the labels change."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.data.dataset import Detections
from bench.data.predictions import run_folder
from bench.errors import InputError, unknown
from bench.progress import note
from bench.scoring.inputs import AS_WRITTEN, read_submission
from bench.stored import DamagedFile
from bench.studies.measuring import Entry, Judge
from bench.studies.plan import StudyPlan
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


def read_attached(plan: StudyPlan, attach: Attachments) -> dict[str, list[Attached]]:
    competitors = [label for label, row in plan.source["rows"].items() if not row.model]
    if strangers := [label for label in attach if label not in competitors]:
        raise unknown("competitor", strangers[0], competitors)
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


def entries(folder: Path, judge: Judge, seeds: list[Attached]) -> list[Entry]:
    found = []
    for seed, each in enumerate(seeds):
        entry: Entry = {"key": None, "seed": seed, "file": each.file, "copy": each.copy, "history": []}
        run_folder.save(keep_out_of_git(folder, COPIES) / each.copy, each.detections, judge.truth.images, {})
        found.append(entry | {"stamp": judge.basis} | judge.of_detections(each.detections))
    return found


def renewed(folder: Path, judge: Judge, entry: Entry) -> Entry:
    """Scored again if the labels or the scorer have changed, and its copy is still there."""
    if entry.get("stamp") == judge.basis or "copy" not in entry or not (folder / entry["copy"]).exists():
        return entry
    try:
        found = run_folder.load(folder / entry["copy"]).detections
    except DamagedFile as error:
        note(f"{error} Attach {entry['file']} again.")
        return entry
    return entry | {"stamp": judge.basis} | judge.of_detections(found)


def remove_replaced_copies(folder: Path, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """From a study's rows, as they were and are. Other copies stay, for a results.json that may yet be restored."""
    replaced = _copies(before) - _copies(after)
    for path in folder.glob(COPIES):
        if path.name in replaced:
            path.unlink()


def _copies(rows: Mapping[str, Any]) -> set[str]:
    return {entry["copy"] for row in rows.values() for entry in row["runs"] if "copy" in entry}
