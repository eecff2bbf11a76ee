"""Scores a run's primary metric as a finding needs it: over the common classes, and again without each scene."""

from dataclasses import replace

import numpy as np

from bench.data.dataset import Dataset, Detections
from bench.papers.metrics import ENOUGH_BOXES, metric_named
from bench.scoring.evaluation import Evaluation
from bench.scoring.protocols import AITOD, Protocol
from bench.scoring.scenes import effective_count, merged, scenes_of
from bench.studies.results_format import Primary

MOST_GROUPS = 30  # of scenes, each left out in turn
DIGITS = 7


class PrimaryScorer:
    def __init__(self, truth: Dataset, protocol: Protocol, name: str) -> None:
        self.truth, self.name = truth, name
        key = metric_named(name).key
        if metric_named(name).protocol or key not in protocol.metrics:
            protocol = AITOD
        if key == "AP50":
            protocol = protocol.at_50()
        sizes = tuple(size for size in protocol.sizes if key == f"AP{size[0]}")
        self.protocol = replace(protocol, sizes=sizes)

        scene = scenes_of(truth.images)
        group = merged(scene, MOST_GROUPS)
        self.scenes = int(scene.max()) + 1
        # By their objects, as a scene without any tells little about a gain.
        self.effective_scenes = round(effective_count(group[truth.boxes.image]), 3) if len(truth.boxes) else 0
        # The first weighting counts every image, and each other leaves out one group.
        self.weights = (group != np.arange(-1, group.max() + 1)[:, None]).astype(np.int32)

    def of(self, found: Detections) -> Primary | None:
        """None if the images have no object of the metric's size."""
        evaluation = Evaluation(self.protocol, self.truth, found)
        boxes = np.array([each.counted[-1].sum() for each in evaluation.classes])
        if not boxes.any():
            return None
        is_rare = (boxes > 0) & (boxes < ENOUGH_BOXES)
        is_kept = boxes >= ENOUGH_BOXES if boxes.max() >= ENOUGH_BOXES else boxes > 0

        measured = evaluation.measure(self.weights)
        ap = measured.ap[:, -1].mean(axis=-1)
        share = measured.share[:, -1] * is_kept
        with np.errstate(invalid="ignore"):
            score, *jackknife = ((ap * share).sum(axis=1) / share.sum(axis=1)).round(DIGITS).tolist()

        names = [self.truth.classes[label] for label in evaluation.labels]
        return Primary(
            metric=self.name,
            score=score,
            by_class={names[index]: round(float(ap[0, index]), DIGITS) for index in np.flatnonzero(is_kept)},
            rare={names[index]: int(boxes[index]) for index in np.flatnonzero(is_rare)},
            jackknife=[] if np.isnan(jackknife).any() else jackknife,  # one scene may hold every object
        )
