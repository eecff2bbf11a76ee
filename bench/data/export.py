"""Writes a dataset as COCO, YOLO or VOC, so that other frameworks train on the same split."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from bench.boxes import areas, xywh_to_xyxy, xyxy_to_cxcywh
from bench.data.dataset import Dataset, Image
from bench.data.formats import voc
from bench.data.loading import load_dataset, with_val_split
from bench.data.pixels.images import is_stored_upright, map_pictures, save_picture
from bench.errors import unknown
from bench.files import atomic, require_new_or_empty
from bench.progress import note, track
from bench.workspace import Location, keep_out_of_git


def export_data(source: Location, out: Location, format: str, jpeg: bool = False, workspace: Location = ".") -> Path:
    """Image files are copied. Tiles, and turned or converted images, are written as PNG or, with `jpeg`, JPEG."""
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    out = Path(out).expanduser()
    require_new_or_empty(out)
    dataset = with_val_split(load_dataset(source, workspace).require_images())
    write_dataset(dataset, out, format, jpeg)
    return out


def write_dataset(dataset: Dataset, out: Path, format: str, jpeg: bool = False) -> Dataset:
    """Into a new or empty folder. Returns the dataset as it is there, with its images in the same order."""
    if ignored := len(dataset.ignored):
        note(f"{ignored:,} ignored regions and unscored objects have no place in {format} and are left out.")

    is_decoded = [
        bool(image.window or image.conversion) or not is_stored_upright(image.path) for image in dataset.images
    ]
    decoded_suffix = ".jpg" if jpeg else ".png"
    exported = []
    for image, name, decoded in zip(dataset.images, unique_names(dataset.images), is_decoded, strict=True):
        suffix = decoded_suffix if decoded else image.path.suffix
        subfolder = "JPEGImages" if format == "voc" else f"images/{image.split}"
        path = out / subfolder / f"{name}{suffix}"
        exported.append(replace(image, name=name, path=path, window=None, conversion=None))
    written = replace(dataset, images=tuple(exported))

    with atomic(out.resolve()) as folder:
        keep_out_of_git(folder)
        targets = [folder / image.path.relative_to(out) for image in exported]
        _write_images(dataset.images, targets, is_decoded)
        WRITERS[format](written, folder)
    return written


def _write_images(images: tuple[Image, ...], targets: list[Path], is_decoded: list[bool]) -> None:
    for folder in {target.parent for target in targets}:
        folder.mkdir(parents=True)
    target_of = {id(image): target for image, target in zip(images, targets, strict=True)}
    to_copy = [image for image, decoded in zip(images, is_decoded, strict=True) if not decoded]
    to_encode = [image for image, decoded in zip(images, is_decoded, strict=True) if decoded]

    for image in track(to_copy, "Copying", len(to_copy)):
        shutil.copyfile(image.path, target_of[id(image)])
    saved = map_pictures(to_encode, lambda image, picture: save_picture(picture, target_of[id(image)]))
    for _ in track(saved, "Writing", len(to_encode)):
        pass


def unique_names(images: Sequence[Image]) -> list[str]:
    """For files in one folder, without their suffixes."""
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
        boxes = part.boxes
        columns = {
            "id": np.arange(1, len(boxes) + 1),
            "image_id": boxes.image + 1,
            "category_id": boxes.label + 1,
            "bbox": boxes.xywh,
            "area": boxes.area,
            "iscrowd": boxes.crowd.astype(int),
            "difficult": boxes.difficult,
        }
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        annotations = [dict(zip(columns, row, strict=True)) for row in rows]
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
