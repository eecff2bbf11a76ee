"""Scores a file of predictions, whichever framework made it."""

from pathlib import Path

from bench.data.dataset import Dataset, Detections
from bench.data.formats.predictions import read as read_predictions
from bench.data.loading import load_dataset
from bench.errors import unknown
from bench.progress import note
from bench.scoring.protocols import PROTOCOLS, Scores
from bench.workspace import Location


def score(
    truth: Location, predictions: Location, protocol: str = "aitod", split: str | None = None, workspace: Location = "."
) -> dict[str, Scores]:
    """Score COCO-style predictions under one protocol or `all`, on `split` (by default test, or else val)."""
    if protocol not in (*PROTOCOLS, "all"):
        raise unknown("protocol", protocol, [*PROTOCOLS, "all"])
    dataset = load_dataset(truth, workspace)
    part = dataset.split(split or dataset.test_split)
    if len(dataset.splits) > 1:
        note(f"Scoring the {part.splits[0]} split of {dataset.name}: {len(part.images):,} images.")
    scores = score_detections(part, read_predictions(Path(predictions), part), protocol)
    for name, each in scores.items():
        if each.over_cap:
            note(f"The {name} protocol's cap of {each.cap} was reached: {each.over_cap:,} detections are not scored.")
    return scores


def score_detections(truth: Dataset, detections: Detections, protocol: str = "all") -> dict[str, Scores]:
    return {name: each(truth, detections) for name, each in PROTOCOLS.items() if protocol in (name, "all")}
