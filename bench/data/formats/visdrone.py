"""VisDrone labels: one text file an image, in pixels, with ignored regions among the boxes."""

from dataclasses import replace

import numpy as np

from bench.data.dataset import Boxes, Dataset
from bench.data.formats.checks import checked
from bench.data.formats.layout import Sample
from bench.data.formats.lines import Lines, numbers_of
from bench.data.formats.reading import Reading, image_of
from bench.data.formats.yolo import LARGEST_SHARE

COLUMNS = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")
CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
REGION = 0
IGNORED = {REGION: "ignored region", 11: "others"}


def fits(line: str) -> bool:
    numbers = numbers_of(line)
    return len(numbers) == len(COLUMNS) and max(numbers[1:5]) > LARGEST_SHARE


def read(reading: Reading, samples: list[Sample]) -> Dataset:
    images = tuple(image_of(sample) for sample in samples)
    lines = Lines([sample.labels for sample in samples], faults=reading.faults)
    table = lines.numbers(COLUMNS, {})
    score, category = table[:, 4], table[:, 5]
    lines.refuse(~np.isin(score, (0, 1)), "the score of a label is 0 or 1, so this may be a prediction file")
    lines.refuse(~np.isin(category, range(12)), "categories are whole numbers from 0 to 11")

    # The official scorer treats an object with score 0 much as COCO treats a crowd.
    rows = Boxes.of(lines.image, category, table[:, :4], crowd=score == 0)
    rows = checked(rows, images, lines.place, reading, lines.bad)
    is_ignored = np.isin(rows.label, list(IGNORED))
    objects = rows[~is_ignored]
    boxes = replace(objects, label=objects.label - 1)
    return Dataset("", CLASSES, images, boxes, tuple(range(1, 11)), rows[is_ignored], protocol="visdrone")
