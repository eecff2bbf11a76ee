"""The few images that a study's figures show. They are chosen by their labels alone, never by how a model did."""

import numpy as np

from bench.data.dataset import Dataset
from bench.scoring.diagnosis import Outcomes
from bench.studies.results_format import BoxesByOutcome

CROWDING = (0.5, 0.8, 0.95)  # quantiles of the number of objects, among the images that have any
OCCLUDED = 0.25  # an object counts as such if more than this share of it is hidden


def choose(truth: Dataset) -> dict[str, list[int]]:
    """The positions of the images for each kind of figure. Where no object is hidden, `occluded` has none."""
    boxes = truth.boxes
    counts = np.bincount(boxes.image, minlength=len(truth.images))
    by_count = np.argsort(counts, kind="stable")
    by_count = by_count[counts[by_count] > 0]
    at_quantiles = [int(by_count[int(share * len(by_count))]) for share in CROWDING]

    occluded_counts = np.bincount(boxes.image, boxes.hidden > OCCLUDED, minlength=len(truth.images))
    most_occluded = np.argsort(-occluded_counts, kind="stable")[: len(CROWDING)].tolist()
    return {
        "detections": list(dict.fromkeys(at_quantiles)),
        "occluded": [index for index in most_occluded if occluded_counts[index]],
    }


def boxes_on(outcomes: Outcomes, chosen: dict[str, list[int]]) -> dict[str, BoxesByOutcome]:
    """For each chosen image, the xywh of the true positives, the false positives and the missed ground truth."""
    truth, is_found, found, is_hit = outcomes
    kinds = {"hits": found[is_hit], "false alarms": found[~is_hit], "missed": truth[~is_found]}
    return {
        str(index): {name: table.xywh[table.image == index].round(1).tolist() for name, table in kinds.items()}
        for indices in chosen.values()
        for index in indices
    }
