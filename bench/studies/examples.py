"""The few images that a study's figures show. They are chosen by their labels alone, never by how a model did."""

import numpy as np

from bench.data.dataset import Dataset
from bench.scoring.diagnosis import Outcomes
from bench.studies.results_format import BoxesByOutcome

CROWDING = (0.5, 0.8, 0.95)  # quantiles of the number of objects, among the images that have any


def choose(truth: Dataset) -> dict[str, list[int]]:
    """The positions of the images for each kind of figure. Where no object is hidden, `occluded` has none."""
    boxes = truth.boxes
    counts = np.bincount(boxes.image, minlength=len(truth.images))
    by_count = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    hidden = np.bincount(boxes.image, boxes.hidden > 0.25, minlength=len(truth.images))
    return {
        "detections": list(dict.fromkeys(by_count[[int(share * len(by_count)) for share in CROWDING]].tolist())),
        "occluded": [index for index in np.argsort(-hidden, kind="stable")[: len(CROWDING)].tolist() if hidden[index]],
    }


def boxes_on(outcomes: Outcomes, chosen: dict[str, list[int]]) -> dict[str, BoxesByOutcome]:
    """For each chosen image, the xywh of the hits, the false alarms and the missed objects."""
    truth, is_found, found, is_hit = outcomes
    kinds = {"hits": found[is_hit], "false alarms": found[~is_hit], "missed": truth[~is_found]}
    return {
        str(index): {name: table.xywh[table.image == index].round(1).tolist() for name, table in kinds.items()}
        for indices in chosen.values()
        for index in indices
    }
