"""Writes a dataset as COCO, YOLO or VOC, so that other frameworks train on the same split."""

import json
import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import yaml

from bench.boxes import areas, xywh_to_xyxy, xyxy_to_cxcywh
from bench.data.dataset import Dataset, Image
from bench.data.formats import voc
from bench.data.loading import load_dataset, with_val_split
from bench.data.pixels.images import is_stored_upright, map_pictures
from bench.errors import InputError, unknown
from bench.files import atomic
from bench.progress import note, track
from bench.workspace import Location, keep_out_of_git


def export_data(source: Location, out: Location, format: str, jpeg: bool = False, workspace: Location = ".") -> Path:
    """Image files are copied. Tiles, and turned or converted images, are written as PNG or, with `jpeg`, JPEG."""
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    out = Path(out).expanduser()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already holds something. Name a new or empty folder.")
    dataset = with_val_split(load_dataset(source, workspace).require_images())
    if len(dataset.ignored):
        note(
            f"{len(dataset.ignored):,} ignored regions and unscored objects have no place in {format} and are left out."
        )

    with atomic(out.resolve()) as folder:
        keep_out_of_git(folder)
        names = _unique_names(dataset.images)
        drawn = {
            id(image)
            for image in dataset.images
            if image.window or image.conversion or not is_stored_upright(image.path)
        }
        written = {}
        for image, name in zip(dataset.images, names, strict=True):
            suffix = image.path.suffix if id(image) not in drawn else ".jpg" if jpeg else ".png"
            path = folder / ("JPEGImages" if format == "voc" else f"images/{image.split}") / f"{name}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            written[id(image)] = replace(image, name=name, path=path, window=None, conversion=None)

        def save(image: Image, picture: np.ndarray) -> None:
            path = written[id(image)].path
            path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())

        plain = [image for image in dataset.images if id(image) not in drawn]
        for image in track(plain, "Copying", len(plain)):
            shutil.copyfile(image.path, written[id(image)].path)
        list(
            track(map_pictures([image for image in dataset.images if id(image) in drawn], save), "Writing", len(drawn))
        )
        WRITERS[format](replace(dataset, images=tuple(written.values())), folder)
    return out


def _unique_names(images: tuple[Image, ...]) -> list[str]:
    counts = Counter(image.name.lower() for image in images)
    return [image.name if counts[image.name.lower()] == 1 else f"{image.name}_{n}" for n, image in enumerate(images)]


def _write_coco(dataset: Dataset, folder: Path) -> None:
    """Ids count from 1, since pycocotools takes an annotation with id 0 for unmatched."""
    (folder / "annotations").mkdir()
    categories = [{"id": label, "name": name} for label, name in enumerate(dataset.classes, start=1)]
    for split in dataset.splits:
        part = dataset.split(split)
        images = [
            {"id": n, "file_name": image.file_name, "width": image.width, "height": image.height}
            for n, image in enumerate(part.images, start=1)
        ]
        boxes, keys = part.boxes, ("id", "image_id", "category_id", "bbox", "area", "iscrowd", "difficult")
        ids = np.arange(1, len(boxes) + 1)
        columns = (
            ids,
            boxes.image + 1,
            boxes.label + 1,
            boxes.xywh,
            boxes.area,
            boxes.crowd.astype(int),
            boxes.difficult,
        )
        annotations = [dict(zip(keys, row, strict=True)) for row in zip(*(c.tolist() for c in columns), strict=True)]
        content = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
        (folder / "annotations" / f"instances_{split}.json").write_text(json.dumps(content))


def _write_yolo(dataset: Dataset, folder: Path) -> None:
    """YOLO's own readers drop a whole image for one box that leaves it, so boxes are clipped."""
    size = np.tile(dataset.image_sizes, 2)[dataset.boxes.image]
    corners = xywh_to_xyxy(dataset.boxes.xywh).clip(0, size)
    usable = (areas(corners) > 0) & ~dataset.boxes.crowd
    if not usable.all():
        note(f"{(~usable).sum():,} crowd or empty boxes have no place in yolo and are left out.")
    lines: list[list[str]] = [[] for _ in dataset.images]
    columns = (dataset.boxes.image, dataset.boxes.label, xyxy_to_cxcywh(corners) / size)
    for index, label, (x, y, width, height) in zip(*(column[usable].tolist() for column in columns), strict=True):
        lines[index].append(f"{label} {x:.8f} {y:.8f} {width:.8f} {height:.8f}\n")
    for image, own in zip(dataset.images, lines, strict=True):
        path = folder / "labels" / image.split / f"{image.name}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(own))
    config = {split: f"images/{split}" for split in dataset.splits} | {"names": dict(enumerate(dataset.classes))}
    (folder / "data.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def _write_voc(dataset: Dataset, folder: Path) -> None:
    (folder / "Annotations").mkdir()
    for image, boxes in zip(dataset.images, dataset.boxes.by_image(len(dataset.images)), strict=True):
        voc.write(folder / "Annotations" / f"{image.name}.xml", image, boxes, dataset.classes)
    voc.write_lists(folder, dataset.images, dataset.classes)


WRITERS: dict[str, Callable[[Dataset, Path], None]] = {"coco": _write_coco, "yolo": _write_yolo, "voc": _write_voc}
