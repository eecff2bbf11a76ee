"""Our `yolov5` and `ultralytics` protocols against those packages' own matching and metric code, on made-up cases.

    python benchmarks/scoring_parity.py

Boxes are of whole pixels and crowd together, so that overlaps tie and land on thresholds. Scores never tie, since
neither package defines their order. Needs `yolov5==7.0.14` and `ultralytics`.
"""

from pathlib import Path

import numpy as np
import torch
from peers import prepare_yolov5

from bench.boxes import xywh_to_xyxy
from bench.data.dataset import Boxes, Dataset, Detections, Image
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import PROTOCOLS

CASES, IMAGES = 300, 4


def case(seed):
    rng = np.random.default_rng(seed)
    xywh = np.hstack([rng.integers(0, 25, (60, 2)), rng.integers(6, 14, (60, 2))])
    truth, source = Boxes.of(rng.integers(IMAGES, size=60), rng.integers(3, size=60), xywh), rng.integers(60, size=150)
    moved = truth.xywh[source] + rng.integers(-1, 2, (150, 4)) * (1 if seed % 2 else rng.random((150, 4)))
    found = Detections(truth.image[source], truth.label[source], moved, np.linspace(0.99, 0.01, 150))
    return Dataset("", ("a", "b", "c"), (Image("", Path(), 40, 40),) * IMAGES, truth), found


def corners(table):
    return torch.tensor(xywh_to_xyxy(table.xywh), dtype=torch.float32)


def peer_figures(name, truth, found):
    pairs = list(zip(truth.boxes.by_image(IMAGES), found.by_image(IMAGES), strict=True))
    levels, found = torch.linspace(0.5, 0.95, 10), Detections.joined([own for _, own in pairs])
    if name == "yolov5":
        from yolov5.utils.metrics import ap_per_class
        from yolov5.val import process_batch

        def hits(true, own):
            rows = torch.cat([corners(own), torch.tensor(np.c_[own.score, own.label]).float()], 1)
            return process_batch(rows, torch.cat([torch.tensor(true.label)[:, None], corners(true)], 1), levels)
    else:
        from ultralytics.models.yolo.detect import DetectionValidator
        from ultralytics.utils.metrics import ap_per_class, box_iou

        validator = object.__new__(DetectionValidator)
        validator.iouv = levels

        def hits(true, own):
            overlaps = box_iou(corners(true), corners(own))
            return validator.match_predictions(torch.tensor(own.label), torch.tensor(true.label), overlaps)

    correct = np.concatenate([hits(*pair) for pair in pairs])
    _, _, precision, recall, _, ap, *_ = ap_per_class(correct, found.score, found.label, truth.boxes.label, names={})
    return np.array([precision.mean(), recall.mean(), ap[:, 0].mean(), ap.mean()])


def has_tie(truth, found):
    """Whether a detection has two best truths. YOLOv5 then leaves the choice to NumPy's unstable sort."""
    from ultralytics.utils.metrics import box_iou

    together = (truth.boxes.image[:, None] == found.image) & (truth.boxes.label[:, None] == found.label)
    iou = box_iou(corners(truth.boxes), corners(found)).numpy() * together
    return ((iou == iou.max(axis=0)) & (iou >= 0.5)).sum(axis=0).max() > 1


if __name__ == "__main__":
    prepare_yolov5()
    cases = list(map(case, range(CASES)))
    tied = np.array([has_tie(*each) for each in cases])
    for name in ("yolov5", "ultralytics"):
        ours = [list(scores_of(PROTOCOLS[name], *each).figures.values()) for each in cases]
        agrees = np.abs(np.array([peer_figures(name, *each) for each in cases]) - ours).max(axis=1) < 1e-6
        for kind, own in (("without", agrees[~tied]), ("with", agrees[tied])):
            print(f"{name}, {kind} a tie between truths: {own.sum()} of {len(own)} cases within 1e-6")
