"""Scores a file of predictions, whichever framework made it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from bench.data.dataset import Dataset, Detections
from bench.errors import unknown
from bench.phrases import lowered_mean
from bench.progress import note
from bench.scoring.gaps import explain
from bench.scoring.inputs import Submission, read_submission, read_truth
from bench.scoring.metrics import Scores, scores_of
from bench.scoring.protocols import AITOD, COCO, PROTOCOLS, Protocol, all_protocols, protocol_for
from bench.scoring.selection import select
from bench.workspace import Location

DOTA_CLASSES = {"dota": 15, "dota-v1.5": 16}


def score(
    truth: Location,
    predictions: Location,
    protocol: str | None = None,
    split: str | None = None,
    workspace: Location = ".",
    *,
    reference: bool = False,
    first_class: int | None = None,
    as_written: bool = False,
) -> dict[str, Scores]:
    """Score predictions under one protocol or `all`, on `split` (by default test, or else val).

    With `reference`, pycocotools scores them too. If no chosen protocol is one that it can run, `coco` is added.
    """
    if protocol not in (*PROTOCOLS, "all", None):
        raise unknown("protocol", protocol, [*PROTOCOLS, "all"])
    part = read_truth(truth, split, workspace, predictions)
    submission = read_submission(predictions, part, first_class, as_written)
    chosen = all_protocols(part) if protocol == "all" else [protocol_for(part, protocol)]
    if reference and not {COCO, AITOD} & set(chosen):
        chosen.append(COCO)

    chosen = [submission.under(each) for each in chosen]
    found = submission.detections
    scores = {}
    for each in chosen:
        scores[each.name] = scores_of(each, part, found)
        note_protocol_effects(each, part, submission, scores[each.name].over_cap)
        if reference and each in (COCO, AITOD):
            from bench.scoring.reference import by_pycocotools

            note(f"Running pycocotools for {each.name}. On a large set it takes minutes.")
            scores[each.name] = replace(scores[each.name], reference=by_pycocotools(each, part, found))
    if protocol == "all" and None not in (each.figures["AP50"] for each in scores.values()):
        gaps = explain(submission.under(protocol_for(part)), chosen, part, found)
        scores = {name: replace(each, gaps=gaps[name]) for name, each in scores.items()}
    return scores


def score_detections(truth: Dataset, detections: Detections) -> dict[str, Scores]:
    """Under every protocol. Within an image, the detections must come in order of confidence."""
    return {each.name: scores_of(each, truth, detections) for each in all_protocols(truth)}


def lowered_means(scores: dict[str, Scores]) -> list[str]:
    """A sentence for each set of classes that some of the protocols count as 0."""
    protocols = defaultdict(list)
    for name, each in scores.items():
        if each.classes_at_zero:
            protocols[tuple(each.classes_at_zero)].append(name)
    return [lowered_mean(names, classes) for classes, names in protocols.items()]


def note_protocol_effects(protocol: Protocol, truth: Dataset, submission: Submission, over_cap: int) -> None:
    """Say where the protocol's rules cost these predictions something that a user would not expect."""
    name, cap = protocol.name, protocol.cap
    found = submission.detections
    if cap and over_cap:
        note(f"The {name} protocol's cap of {cap} was reached: {over_cap:,} detections are not scored.")
    if cap and over_cap and cap.in_file_order:
        by_score = replace(protocol, cap=cap._replace(in_file_order=False))
        kept_by_score = select(by_score, truth, found).rows
        kept = select(protocol, truth, found).rows
        if lost := len(np.setdiff1d(kept_by_score, kept)):
            note(
                f"As in its toolkit, the first rows of a file count. Sorting by score would keep {lost:,} better ones."
            )
    if protocol.mean != "all classes":
        return
    asked_for = select(protocol, truth, found).truth
    present = set(asked_for.label[asked_for.difficult == 0].tolist())
    if absent := [each for label, each in enumerate(truth.classes) if label not in present]:
        note(lowered_mean([name], absent))
    if name == truth.protocol and len(truth.classes) < DOTA_CLASSES.get(name, 0):
        note(f"The mean is over {len(truth.classes)} classes. DOTA's own script divides by {DOTA_CLASSES[name]}.")
