"""Lists of images, such as `train.txt`: which of them give the splits, and which images they name."""

import re
from collections import defaultdict
from pathlib import Path

from bench.data.formats.folder import Claims, Folder, is_class_list, narrowed
from bench.data.formats.layout import SPLIT_WORDS, split_named, words
from bench.data.formats.reading import Reading
from bench.data.formats.stated import HOW_TO_STATE_SPLITS
from bench.data.pixels.images import SUFFIXES
from bench.errors import InputError
from bench.files import read_head, read_lines

type Splits = dict[str, list[Path]]

IMAGE_THEN_MORE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))\s+(?:.*\.xml$|[\d.]+,)", re.IGNORECASE)
OTHER_TASKS = ("Segmentation", "Layout", "Action")  # VOC's folders of lists beside ImageSets/Main


def possible_lists(folder: Folder) -> list[Path]:
    return [
        path
        for path in folder.files
        if path.name.lower().endswith((".txt", ".lst", ".list"))
        and (path.stem.lower() in SPLIT_WORDS or not folder.has_image(path.stem))
        and split_named(path.stem)
        and not is_class_list(path)
        and path.parent.name not in OTHER_TASKS
    ]


def lists_images(path: Path, folder: Folder) -> bool:
    lines = read_head(path).splitlines()
    entries = (entry for line in lines for entry in (line.strip(), first_cell(line)))
    return any(folder.has_image(re.split(r"[/\\]", entry)[-1]) for entry in entries)


def first_cell(line: str) -> str:
    """A list may give more after an image: PaddleDetection's its label file, and Keras YOLO's its boxes."""
    match = IMAGE_THEN_MORE.match(line.strip())
    return match[1] if match else line.strip()


def chosen_lists(reading: Reading, absent: list[Path], has_folders: bool) -> Splits:
    """Lists such as `train.txt` at the top or in ImageSets/Main count. Others do if nothing else gives the splits."""
    folder = reading.folder
    labels = set(reading.label_files)
    usual: list[Path] = []
    plain: list[Path] = []
    decorated: list[Path] = []
    for path in possible_lists(folder):
        is_plain = path.stem.lower() in SPLIT_WORDS
        if path in labels:
            continue
        if is_plain and is_in_usual_place(path, folder):
            usual.append(path)
        elif is_plain:
            plain.append(path)
        elif lists_images(path, folder):
            decorated.append(path)
    with_lists = {path.parent for path in plain if lists_images(path, folder) or not folder.images}
    plain = [path for path in plain if path.parent in with_lists]

    if any(path.parent != folder.root for path in usual):  # beside VOC's lists, a `test.txt` may be anything
        usual = [path for path in usual if path.parent != folder.root or lists_images(path, folder)]

    chosen: Splits = {}
    if usual:
        chosen = _one_for_each_split(usual, reading, absent, must_agree=True)
    elif plain and not has_folders:
        chosen = _one_for_each_split(plain, reading, absent)
    elif len(decorated) > 1 and not has_folders and len({_decoration(path) for path in decorated}) == 1:
        chosen = _one_for_each_split(decorated, reading, absent)
    unused = [path for path in (*plain, *decorated) if [path] not in chosen.values()]
    reading.pass_over(f"Lists of images are passed over. {HOW_TO_STATE_SPLITS}", unused)
    return chosen


def is_in_usual_place(path: Path, folder: Folder) -> bool:
    return path.parent == folder.root or path.parent.as_posix().lower().endswith("imagesets/main")


def _decoration(path: Path) -> tuple[str, ...]:
    return tuple(word for word in words(path.stem) if word not in SPLIT_WORDS)


def _one_for_each_split(lists: list[Path], reading: Reading, absent: list[Path], must_agree: bool = False) -> Splits:
    """Two lists for a split that name different images leave the choice to the user."""

    def images_in(path: Path, split: str) -> set[Path]:
        return set(listed_images(path, split, reading.folder, absent, []))

    chosen: Splits = {}
    for path in sorted(lists, key=lambda path: -len(path.parts)):
        split = split_named(path.stem) or "all"
        (first,) = chosen.setdefault(split, [path])
        if first != path and images_in(first, split) != images_in(path, split):
            if not must_agree:
                return {}
            reading.faults.append(f"{first} and {path} give different {split} splits. {HOW_TO_STATE_SPLITS}.")
    if "train" in chosen and "val" in chosen and all(read_lines(chosen[split][0]) for split in ("train", "val")):
        chosen.pop("trainval", None)
    return chosen


def listed_images(
    path: Path, split: str, folder: Folder, absent: list[Path], faults: list[str], claims: Claims | None = None
) -> list[Path]:
    absent_by_name = _by_name(absent, split, folder)
    found = []
    for number, line in read_lines(path):
        try:
            image = folder.find(line, path, split) or folder.find(first_cell(line), path, split)
            if image and claims:
                claims.add(first_cell(line), image)
        except InputError as error:
            faults.append(f"{path}, line {number}: {error}")
            continue
        if image:
            found.append(image)
            continue
        name = Path(first_cell(line).replace("\\", "/"))
        keys = (f"{name.parent.name}/{name.name}", f"{name.parent.name}/{name.stem}", name.name, name.stem)
        stand_ins = next(filter(None, map(absent_by_name.get, keys)), [])
        if len(stand_ins) == 1:
            found += stand_ins
        else:
            faults.append(f"{path}, line {number}: {line!r:.200} is not an image below {folder.root}.")
    return found


def _by_name(absent: list[Path], split: str, folder: Folder) -> dict[str, list[Path]]:
    """Each under its stem, with and without its folder. Of several, those in the split's folder count."""
    found = defaultdict(list)
    for path in absent:
        found[path.stem].append(path)
        found[f"{path.parent.name}/{path.stem}"].append(path)
    return {name: narrowed(paths, lambda path: folder.place(path).split == split) for name, paths in found.items()}
