import json
from pathlib import Path

import numpy as np
import pytest

from bench.data.dataset import Boxes, Dataset, Detections, Image


@pytest.fixture
def write(tmp_path):
    def write(truths, found, images=(1, 2, 3), categories=(1, 2), **extras):
        """Truths are (image, category, bbox) and detections (image, category, bbox, score)."""
        truth = {
            "images": [{"id": image, "file_name": f"p{image}.jpg", "width": 200, "height": 100} for image in images],
            "categories": [{"id": label, "name": f"c{label}"} for label in categories],
            "annotations": [dict(zip(("image_id", "category_id", "bbox"), row, strict=True)) for row in truths],
        }
        results = [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) | extras for row in found]
        paths = tmp_path / "truth.json", tmp_path / "found.json"
        for path, content in zip(paths, (truth, results), strict=True):
            path.write_text(json.dumps(content))
        return paths

    return write


@pytest.fixture(scope="session")
def tables():
    def tables(truths, found, images=3, classes=2, regions=(), **columns):
        """The same rows as for `write`, with images and classes counted from 0, and regions as (image, bbox)."""

        def column(rows, index, dtype=int):
            return np.array([row[index] for row in rows], dtype=dtype)

        dataset = Dataset(
            "made up",
            tuple(f"c{label}" for label in range(classes)),
            tuple(Image(str(index), Path(f"{index}.png"), 40, 30) for index in range(images)),
            Boxes.of(column(truths, 0), column(truths, 1), column(truths, 2, float), **columns),
            ignored=Boxes.of(column(regions, 0), [0] * len(regions), column(regions, 1, float)),
        )
        boxes = column(found, 2, float).reshape(-1, 4)
        return dataset, Detections(column(found, 0), column(found, 1), boxes, column(found, 3, float))

    return tables
