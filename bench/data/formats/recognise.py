"""Tells which format a file or folder is in, and reads it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode

from bench.data.dataset import Dataset, Notice
from bench.data.formats import coco, dota, visdrone, voc, yolo
from bench.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, Folder, split_in
from bench.errors import InputError
from bench.files import read_lines

READERS: dict[str, Callable[[Folder], Dataset]] = {
    "voc": voc.read,
    "yolo": yolo.read,
    "visdrone": visdrone.read,
    "dota": dota.read,
    "coco": coco.read,
    "aitod": partial(coco.read, xview_crops=True),
}


def read(path: Path, format: str | None = None) -> Dataset:
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        return yolo.read(Folder(yolo.root_of(path)), path)
    if path.suffix.lower() == ".json" and path.is_file():
        return coco.read_file(path)
    if not path.is_dir():
        raise InputError(
            f"{path}: a dataset is a folder, a data.yaml or a COCO file. For an archive, see 'bench data import'."
        )
    folder = Folder(_unwrapped(path))
    if format:
        dataset = READERS[format](folder)
    elif (format := _format_of(folder)) == "yolo":
        dataset = yolo.read(folder, yolo.find_config(folder.root))
    else:
        dataset = READERS[format](folder)
    return replace(dataset, name=path.resolve().name)


def _unwrapped(path: Path) -> Path:
    """Archives wrap their content in folders of no meaning."""
    inside = [each for each in path.iterdir() if not each.name.startswith((".", "__MACOSX"))]
    if len(inside) != 1 or not inside[0].is_dir():
        return path
    has_meaning = split_in((inside[0].name,)) != "all" or inside[0].name.lower() in IMAGE_FOLDERS | LABEL_FOLDERS
    return path if has_meaning else _unwrapped(inside[0])


def _format_of(folder: Folder) -> str:
    xml, text = folder.label_files(".xml"), folder.label_files(".txt")
    if xml and text:
        folder.notices.append(
            Notice("unused", "There are XML and text labels. The XML is read; name a data.yaml for YOLO's")
        )
    if xml:
        return "voc"
    if text:
        # By a vote, so that a bad first line is reported as a bad line of the right format.
        lines = islice((line for path in text for _, line in read_lines(path)), 50)
        return mode([*map(_format_of_line, lines), "yolo"])
    if coco.label_files(folder):
        return "coco"
    raise InputError(f"{folder.root}: found no labels in COCO, VOC, YOLO, DOTA or VisDrone format.")


def _format_of_line(line: str) -> str:
    cells = line.replace(",", " ").split()
    if line.lower().startswith(dota.HEADERS) or (len(cells) in (9, 10) and cells[8][0].isalpha()):
        return "dota"
    return "visdrone" if len(cells) == len(visdrone.COLUMNS) else "yolo"
