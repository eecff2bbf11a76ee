"""Chooses some of a dataset's images, and saves each with its labels drawn on it."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Image
from bench.data.formats.description import StatedSplits
from bench.data.loading import load_dataset, with_val_split
from bench.data.pixels.conversion import Conversion
from bench.data.pixels.images import decode
from bench.data.preparation.deriving import with_conversion
from bench.errors import InputError, unknown
from bench.files import digest
from bench.progress import note, track
from bench.reporting.figures import is_made_by, save
from bench.reporting.label_plots import labels_figure
from bench.workspace import Location, Workspace, keep_out_of_git

MAKER = "bench data show"
ENDING = ".labels"


def show_data(
    source: Location,
    images: Location | Sequence[Location] = (),
    split: str | None = None,
    count: int = 6,
    seed: int = 0,
    out: Location | None = None,
    workspace: Location = ".",
    *,
    with_class: str | None = None,
    scale: str | None = None,
    bands: str | Sequence[int] | None = None,
    format: str | None = None,
    splits: StatedSplits | None = None,
) -> list[Path]:
    """Draw the labels of the named `images`, or of a sample of `count`. Returns the path of a PNG for each.

    `scale` and `bands` try out what `derive_data` would make of 16-bit or many-band images.
    """
    place = Workspace(workspace)
    dataset = load_dataset(source, workspace, format=format, splits=splits)
    folder = Path(out).expanduser() if out else place.reports / "data" / dataset.name
    if out:
        _refuse_among_images(folder, Path(source).expanduser(), place)
    if scale is not None or bands is not None:
        dataset = with_conversion(dataset, Conversion.parse(scale, bands))
        note(str(dataset.notices[-1]))
    if split:
        dataset = (with_val_split(dataset) if split in ("train", "val") else dataset).split(split)
    names = [images] if isinstance(images, str | Path) else images
    chosen = _named(dataset, names) if names else _sample(dataset, count, seed, with_class)

    stems = _file_stems([dataset.images[position] for position in chosen])
    for stem in stems:
        if (path := folder / f"{stem}.png").exists() and not is_made_by(MAKER, path):
            raise InputError(f"{path} is not a picture that this command made. Move it, or choose another --out.")
    keep_out_of_git(folder, f"*{ENDING}.png")
    paths = []
    for position, stem in track(zip(chosen, stems, strict=True), "Drawing", len(chosen)):
        one = dataset.only(np.arange(len(dataset.images)) == position).require_images()
        paths += save(partial(labels_figure, one, decode(one.images[0])), folder, stem, MAKER, ("png",))
    return paths


def _refuse_among_images(folder: Path, source: Path, workspace: Workspace) -> None:
    for data in (source.parent if source.is_file() else source, workspace.raw, workspace.prepared):
        if folder.resolve().is_relative_to(data.resolve()):
            raise InputError(f"{folder} lies within {data}, where pictures could pass for data. Choose another.")


def _named(dataset: Dataset, names: Sequence[Location]) -> list[int]:
    """An image goes by its name, its file's name or its path, and a tile also by its scene's."""
    chosen = []
    for name in map(str, names):
        given = Path(name).expanduser()
        found = [
            position
            for position, image in enumerate(dataset.images)
            if name in (image.name, image.file_name, image.path.stem, image.path.name)
            or (given.name == image.path.name and given.resolve() == image.path.resolve())
        ]
        if not found:
            nearest = get_close_matches(given.stem, [image.name for image in dataset.images], 1)
            suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
            raise InputError(f"{dataset.name} has no image {name!r} in {', '.join(dataset.splits)}.{suggestion}")
        chosen += found
    return list(dict.fromkeys(chosen))


def _sample(dataset: Dataset, count: int, seed: int, with_class: str | None) -> list[int]:
    """The splits take turns, and images with boxes come first."""
    if count < 1:
        raise InputError(f"The count must be 1 or more, not {count}.")
    boxes = dataset.boxes
    if with_class is not None:
        if with_class not in dataset.classes:
            raise unknown("class", with_class, dataset.classes)
        boxes = boxes[boxes.label == dataset.classes.index(with_class)]
    labelled = set(boxes.image.tolist())
    usable = [position for position, image in enumerate(dataset.images) if not image.fault]
    if not usable:
        dataset.require_images()
    if unusable := len(dataset.images) - len(usable):
        note(f"{unusable:,} images are missing or cannot be used, and are not sampled. 'bench data audit' lists them.")
    candidates = usable if with_class is None else [position for position in usable if position in labelled]
    if not candidates:
        raise InputError(f"No image of {dataset.name} that can be drawn has a box of {with_class!r}.")

    candidates.sort(key=lambda position: (position not in labelled, digest([dataset.images[position].name, seed])))
    taken, turn = Counter[str](), {}
    for position in candidates:
        split = dataset.images[position].split
        turn[position] = taken[split]
        taken[split] += 1
    return sorted(sorted(candidates, key=turn.__getitem__)[:count])


def _file_stems(images: Sequence[Image]) -> list[str]:
    stems = [re.sub(r"[^\w.-]+", "_", f"{image.split}-{image.name}")[:200] for image in images]
    counts = Counter(stem.lower() for stem in stems)
    return [
        f"{stem}{ENDING}" if counts[stem.lower()] == 1 else f"{stem}-{number}{ENDING}"
        for number, stem in enumerate(stems, start=1)
    ]
