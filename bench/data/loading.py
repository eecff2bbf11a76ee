"""From a dataset's name or path to the dataset."""

from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from bench.data import catalogue, coco, voc, yolo
from bench.data.dataset import Dataset
from bench.data.images import files_below
from bench.data.layout import Folder
from bench.errors import InputError
from bench.progress import note
from bench.workspace import Location, Workspace


def load_dataset(source: Location, workspace: Location = ".") -> Dataset:
    """Read a dataset from the catalogue, a VOC or YOLO folder, a `data.yaml`, or a COCO file.

    Synthetic sets are made on first use. Anything odd about the labels is printed, and kept in `notices`.
    """
    path = (
        _named(source, Workspace(workspace))
        if isinstance(source, str) and source in catalogue.entries()
        else Path(source)
    )
    dataset = _read(path.expanduser())
    for notice in dataset.notices:
        note(notice)
    return dataset


def load_for_training(source: Location, workspace: Location = ".") -> Dataset:
    """As `load_dataset`, with a `train` and a `val` split for certain."""
    if Path(source).suffix.lower() == ".json":
        raise InputError(f"{source}: COCO files can be scored against, but training needs a VOC or YOLO folder.")
    dataset = load_dataset(source, workspace)
    pool = [index for index, image in enumerate(dataset.images) if image.split in ("train", "all")]
    if len(pool) < 2:
        raise InputError(f"{source}: training needs at least two images in a split named 'train'.")
    if "val" not in dataset.splits:
        # A block and not a random draw, because neighbouring files are often near-identical frames.
        held_out = max(1, len(pool) // 5)
        split = dict.fromkeys(pool[:-held_out], "train") | dict.fromkeys(pool[-held_out:], "val")
        images = tuple(
            replace(image, split=split.get(index, image.split)) for index, image in enumerate(dataset.images)
        )
        notice = f"There is no val split, so the last {held_out:,} of {len(pool):,} training images, by name, are one."
        note(notice)
        dataset = replace(dataset, images=images, val_is_ours=True, notices=(*dataset.notices, notice))
    for name in dataset.splits:
        if not (dataset.split(name).boxes.area > 0).any():
            raise InputError(f"{source}: the split {name!r} has no boxes.")
    return dataset


def _named(name: str, workspace: Workspace) -> Path:
    if instructions := catalogue.how_to_get(name, workspace):
        raise InputError(instructions)
    path = catalogue.folder(name, workspace)
    if not path.exists():
        from bench.data import synthetic  # brings OpenCV, which reading and scoring do without

        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{name}.lock")):
            if not path.exists():  # or another command made it while this one waited
                synthetic.write(synthetic.Preset(**catalogue.entries()[name]["scenes"]), path)
    return path


def _read(path: Path) -> Dataset:
    if not path.exists():
        raise InputError(
            f"{path}: no such file or folder, and no dataset of that name ({', '.join(catalogue.entries())})."
        )
    if path.is_dir():
        folder = Folder(path, files_below(path))
        stems = {image.stem for image in folder.images}
        suffixes = {file.suffix.lower() for file in folder.files if file.stem in stems}
        if not suffixes & {".xml", ".txt"}:
            raise InputError(f"{path}: found no images with VOC (.xml) or YOLO (.txt) label files of the same name.")
        if {".xml", ".txt"} <= suffixes:
            folder.notices.append(f"{path} has VOC and YOLO labels. VOC is read; name a data.yaml to read YOLO.")
        return voc.read(folder) if ".xml" in suffixes else yolo.read(folder)
    if path.suffix.lower() in (".yaml", ".yml"):
        root = yolo.root_of(path)
        return yolo.read(Folder(root, files_below(root)), path)
    if path.suffix.lower() == ".json":
        return coco.read_truth(path)
    raise InputError(f"{path}: a dataset is a folder, a data.yaml or a COCO .json file.")
