"""Predictions in the formats that frameworks write and that evaluation servers take."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from bench.data.dataset import Dataset, Detections, Image
from bench.data.formats.layout import CLASS_LISTS
from bench.data.predictions import coco, run_folder, tabular, text
from bench.data.predictions.limits import check_size
from bench.data.predictions.reading import Reading
from bench.errors import InputError, unknown
from bench.files import atomic, files_below, require_new_or_empty
from bench.phrases import listed
from bench.progress import note

FORMATS = ("coco", *text.WRITERS)


def read(path: Path, truth: Dataset, first_class: int | None = None) -> Reading:
    """`path` is a file, a folder or zip of text files, or the folder of a run of ours or of another framework's.

    `first_class` is the number that they give to the ground truth's first class, the others following in order.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    if run_folder.belongs_to_a_run(path):
        return Reading(run_folder.read(path, truth), "run")
    if path.suffix.lower() == ".zip" and path.is_file():
        return _read_zip(path, truth, first_class)
    chosen = _files_in(path, truth) if path.is_dir() else [path]
    check_size(path, {each: each.stat().st_size for each in chosen})
    if chosen[0].suffix.lower() == ".txt":
        return text.read(chosen, truth, first_class)
    reader = tabular.read if tabular.is_csv(chosen[0]) else coco.read
    return reader(chosen[0], truth, first_class)


def _files_in(folder: Path, truth: Dataset) -> list[Path]:
    """Its text files, or else its one JSON or CSV file of predictions. A trainer's logs and tables are not such."""
    files = files_below(folder)
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    whole = [path for path in files if path.suffix.lower() == ".json" and coco.holds_detections(path)]
    whole += [path for path in files if tabular.is_csv(path) and tabular.holds_detections(path)]
    # YOLO keeps its predictions in labels/, and its logs above.
    in_labels = [path for path in texts if "labels" in path.relative_to(folder).parts or path.name in CLASS_LISTS]
    if text.any_is_for(in_labels, truth) and not text.any_is_for(sorted(set(texts) - set(in_labels)), truth):
        chosen = in_labels
    elif text.any_is_for(texts, truth) or (texts and not whole):
        chosen = texts
    elif len(whole) > 1:
        raise InputError(f"{whole[0]} and {whole[1]} both hold predictions. Name one of them.")
    elif whole:
        chosen = whole
    else:
        raise InputError(
            f"{folder} holds no predictions: no .txt files, and no .json or .csv file of detections. "
            "YOLO saves them with save_json, or with save_txt and save_conf."
        )
    if others := sorted({*texts, *whole} - set(chosen)):
        what = str(chosen[0]) if chosen is whole else f"the {len(chosen):,} text files in {chosen[-1].parent}"
        note(f"Reading {what}, and passing over {listed([str(path.relative_to(folder)) for path in others])}.")
    return chosen


def _read_zip(path: Path, truth: Dataset, first_class: int | None) -> Reading:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                each
                for each in archive.infolist()
                if each.filename.lower().endswith(".txt")
                and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(each.filename).parts)
            ]
            if not members:
                raise InputError(f"{path}: a zip of predictions holds .txt files.")
            members.sort(key=lambda member: member.filename)
            files = [zipfile.Path(archive, member.filename) for member in members]
            check_size(path, {file: member.file_size for file, member in zip(files, members, strict=True)})
            return text.read(files, truth, first_class)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: the archive is damaged, cut short or locked ({error}).") from None


def check_target(path: Path | None, format: str) -> None:
    """Refuses a place that holds anything of the user's. Only a file of our own predictions may be replaced."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if path is None:
        return
    if above := next((each for each in path.parents if each.is_file()), None):
        raise InputError(f"{above} is a file, so nothing can be saved below it.")
    if not path.exists():
        return
    if format != "coco":
        require_new_or_empty(path)
    elif path.is_dir():
        raise InputError(f"{path} is a folder, and COCO predictions are one file.")
    elif not path.is_file() or (path.stat().st_size and not coco.was_written_by_bench(path)):
        raise InputError(f"{path} exists, and holds something other than bench's predictions. Name a new file.")


def write(path: Path, format: str, found: Detections, images: Sequence[Image], classes: Sequence[str]) -> None:
    """A file for `coco`, and otherwise a folder, which replaces any that is there."""
    if format == "coco":
        coco.write(path.resolve(), found, images, classes)
        return
    with atomic(path.resolve()) as folder:
        folder.mkdir()
        for name, lines in text.files(format, found, images, classes).items():
            (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        shutil.rmtree(path.resolve(), ignore_errors=True)
