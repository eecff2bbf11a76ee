"""The detections that a run keeps in its folder: a file for each set of images and of prediction settings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.dataset import Dataset, Detections, Image
from bench.data.predictions import naming
from bench.errors import InputError
from bench.files import atomic, read_json
from bench.progress import note, redirected
from bench.stored import DamagedFile, read_arrays

RECORD, FILES = "run.json", "detections-*.npz"
COLUMNS = ("image", "label", "xywh", "score")


@dataclass(frozen=True)
class StoredDetections:
    path: Path
    detections: Detections
    names: list[str]  # of the images
    checksums: list[str]  # of the images. The first release wrote neither these nor the settings
    settings: dict[str, Any]  # the model's name, and the recipe's keys for prediction


def path_in(folder: Path, key: str) -> Path:
    return folder / FILES.replace("*", key)


def save(path: Path, found: Detections, images: Sequence[Image], settings: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        np.savez_compressed(
            partial,
            names=np.array([image.name for image in images]),
            checksums=np.array([image.checksum for image in images], dtype=bytes),
            settings=np.array(json.dumps(settings)),
            image=found.image.astype(np.int32),
            label=found.label.astype(np.int32),
            xywh=found.xywh,
            score=found.score,
        )


def load(path: Path) -> StoredDetections:
    arrays = read_arrays(path, ("names", *COLUMNS))
    image, label, xywh, score = (arrays[name] for name in COLUMNS)
    return StoredDetections(
        path,
        Detections(image.astype(int), label.astype(int), xywh.astype(float), score.astype(float)),
        arrays["names"].tolist(),
        arrays["checksums"].astype(str).tolist() if "checksums" in arrays else [],
        json.loads(str(arrays.get("settings", "{}"))),
    )


def belongs_to_a_run(path: Path) -> bool:
    if path.is_dir():
        return (path / RECORD).is_file() and any(chain(path.glob(FILES), path.glob("*.safetensors")))
    return path.match(FILES) and path.with_name(RECORD).is_file()


def read(path: Path, truth: Dataset) -> Detections:
    """From a run's folder, or from one of its files. Images and classes are matched by name."""
    folder = path if path.is_dir() else path.parent
    record = read_json(folder / RECORD)
    if not isinstance(record, dict) or not {"classes", "model", "recipe"} <= record.keys():
        raise DamagedFile(f"{folder / RECORD}: the file is damaged. Repeat the command that trained the run.")
    fitting = _on_images(path, truth)
    if not fitting:
        split = truth.splits[0]
        raise InputError(
            f"{path} holds no detections on the {len(truth.images):,} images of {truth.name}, split {split}. "
            f"Make them with 'bench predict {folder} DATASET --split {split}', and name the file that it prints."
        )
    stored = _chosen(fitting, record, truth)
    found = stored.detections
    if not stored.settings:
        note(f"{stored.path} is from an earlier release, and today's 'bench predict' may give other detections.")

    def place(_: int) -> str:
        return str(stored.path)

    if stored.names != [image.name for image in truth.images]:
        found = replace(found, image=naming.image_names(truth).positions(stored.names, place)[found.image])
    labels, rows = np.unique(found.label, return_inverse=True)
    names = [record["classes"][label] for label in labels]
    return replace(found, label=naming.class_names(truth).positions(names, place)[rows])


def has_detections_on(path: Path, truth: Dataset) -> bool:
    with redirected(lambda _: None):  # a damaged file is named when the run is read
        return bool(_on_images(path, truth))


def _on_images(path: Path, truth: Dataset) -> list[StoredDetections]:
    names = sorted(image.name for image in truth.images)
    fitting = []
    for file in sorted(path.glob(FILES)) if path.is_dir() else [path]:
        try:
            stored = load(file)
        except DamagedFile as error:
            note(f"Passed over {error} The command that trained the run makes it again.")
            continue
        if sorted(stored.names) == names:
            fitting.append(stored)
    return fitting


def _chosen(fitting: list[StoredDetections], record: dict[str, Any], truth: Dataset) -> StoredDetections:
    """That on the same pixels, since two splits may use the same names, and under the run's own settings."""
    if any(each.checksums for each in fitting) and not any(image.fault for image in truth.images):
        checksums = sorted(image.checksum for image in truth.images)
        same_pixels = [each for each in fitting if sorted(each.checksums) == checksums]
        if not same_pixels:
            note(f"{fitting[0].path.parent}: its detections are on images of the same names, but other files.")
        fitting = same_pixels or fitting

    own = {key: entry["value"] for key, entry in record["recipe"].items()} | {"model": record["model"]}
    fitting = [each for each in fitting if each.settings and each.settings.items() <= own.items()] or fitting
    first = fitting[0]
    if first.settings and all((each.settings, each.checksums) == (first.settings, first.checksums) for each in fitting):
        return max(fitting, key=lambda each: each.path.stat().st_mtime)  # the others are from earlier code
    if len(fitting) > 1:
        listed = [f"{each.path} {json.dumps(each.settings) if each.settings else ''}".strip() for each in fitting]
        raise InputError("\n  ".join([f"{len(fitting)} of the run's files are on these images. Name one:", *listed]))
    return first
