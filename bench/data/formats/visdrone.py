"""VisDrone labels: one text file an image, in pixels, with ignored regions among the boxes."""

from dataclasses import replace

import numpy as np

from bench.data.dataset import Boxes, Dataset
from bench.data.formats.checks import check
from bench.data.formats.layout import Folder
from bench.data.formats.lines import Lines

COLUMNS = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")
CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
REGION = 0
IGNORED = {REGION: "ignored region", 11: "others"}


def read(folder: Folder) -> Dataset:
    samples = folder.samples(".txt")
    images, lines = [sample.image for sample in samples], Lines([sample.labels for sample in samples])
    table = lines.numbers(COLUMNS, {})
    score, category = table[:, 4], table[:, 5]
    lines.refuse(~np.isin(score, (0, 1)), "the score of a label is 0 or 1, so this may be a prediction file")
    lines.refuse(~np.isin(category, range(12)), "categories are whole numbers from 0 to 11")

    # The official scorer treats an object with score 0 much as COCO treats a crowd.
    rows = Boxes.of(lines.image, category, table[:, :4], crowd=score == 0)
    folder.notices += check(rows, images, lines.place)
    is_ignored = np.isin(rows.label, list(IGNORED))
    objects = rows[~is_ignored]
    dataset = folder.dataset(CLASSES, images, replace(objects, label=objects.label - 1), range(1, 11))
    return replace(dataset, ignored=rows[is_ignored], protocol="visdrone")
