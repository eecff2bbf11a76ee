"""The same boxes, scored by pycocotools itself."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from bench.data.dataset import UNSCORED, Boxes, Dataset, Detections
from bench.scoring.metrics import Metrics
from bench.scoring.protocols import Protocol
from bench.scoring.selection import outside_regions


def by_pycocotools(protocol: Protocol, truth: Dataset, found: Detections) -> Metrics:
    """For `coco` or `aitod`. Metrics are read from its arrays, as its summary knows only COCO's bins and caps."""
    boxes, stays = outside_regions(protocol, truth, found)
    found = found[stays & (found.label != UNSCORED)]
    caps = protocol.recall_caps
    with contextlib.redirect_stdout(io.StringIO()):
        run = COCOeval(
            _index(truth, boxes, area=boxes.area, iscrowd=boxes.crowd),
            _index(truth, found, area=found.xywh[:, 2] * found.xywh[:, 3], score=found.score),
            "bbox",
        )
        run.params.maxDets = caps
        run.params.areaRng = [[0, 1e10], *([low**2, high**2] for _, low, high in protocol.sizes)]
        run.evaluate()
        run.accumulate()

    # (thresholds, levels of recall, classes, sizes) and (thresholds, classes, sizes, caps)
    precision, recall = run.eval["precision"][..., -1], run.eval["recall"]
    entries = {"AP": precision[..., 0], "AP50": precision[0, ..., 0], "AP75": precision[5, ..., 0]}
    entries |= {f"AR{cap}": recall[:, :, 0, index] for index, cap in enumerate(caps)}
    for size, (name, *_) in enumerate(protocol.sizes, start=1):
        entries |= {f"AP{name}": precision[..., size], f"AR{name}": recall[:, :, size, -1]}
    measured = {name: entries[name][entries[name] > -1] for name in protocol.metrics}
    return {name: float(values.mean()) if values.size else None for name, values in measured.items()}


def _index(truth: Dataset, table: Boxes | Detections, **columns: np.ndarray) -> COCO:
    # From 1, because it reads an id of 0 as "unmatched".
    columns |= {
        "id": 1 + np.arange(len(table)),
        "image_id": table.image,
        "category_id": table.label,
        "bbox": table.xywh,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    index = COCO()
    index.dataset = {
        "images": [{"id": image} for image in range(len(truth.images))],
        "categories": [{"id": label} for label in range(len(truth.classes))],
        "annotations": [dict(zip(columns, row, strict=True)) for row in rows],
    }
    index.createIndex()
    return index
