"""One small dataset, in many layouts, spellings and formats, reads back as itself."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import bench
from bench.data.formats import recognise
from tests.data import writers
from tests.data.writers import Box, content_of, picture, put

CLASSES = ["van", "car", "bus"]
PER_IMAGE = {
    "yolo": ".txt",
    "yolo_polygons": ".txt",
    "voc": ".xml",
    "dota": ".txt",
    "visdrone": ".txt",
    "labelme": ".json",
}
LIST_WORDS = [("train", "val", "test"), ("Train", "Validation", "Test"), ("training", "valid", "TESTING")]
FOLDER_WORDS = [
    *LIST_WORDS,
    ("train2017", "val2017", "test2017"),
    ("VisDrone2019-DET-train", "VisDrone2019-DET-val", "VisDrone2019-DET-test-dev"),
    ("TrainSet", "ValSet", "TestSet"),
    ("obj_Train_data", "obj_Validation_data", "obj_Test_data"),
]
FOLDERS = [  # of the images, and of the labels
    ("images/{}", "labels/{}"),
    ("{}/images", "{}/labels"),
    ("{}", "{}"),
    ("{}/img", "{}/xml"),
    ("JPEGImages/{}", "Annotations/{}"),
    ("images/{}/targets", "annotations/{}/bboxes"),
    ("{}/Pictures", "{}/gt"),
]
NAMES = ["{}", "00{}", "a.jpg.{}", "항공 사진 {}", "P{}__0.5__0___0", "test_{}", "Straße_é{}"]
CLUTTER = {
    "mkdocs.yml": "nav: !!python/name:x\n",
    "hyp.yaml": "train: {epochs: 3}\n",
    "README.txt": "Collected in 2024\n",
    "training_log.txt": "epoch 1\n",
    "train_config.json": '{"epochs": 3}',
    "val_predictions.json": '[{"image_id": 1}]',
    "a.tif.aux.xml": "<PAMDataset/>",
    "pom.xml": "<project/>",
}
SPLITS = ("train", "val", "test")


@st.composite
def boxes(draw):
    left, top = draw(st.integers(2, 60)), draw(st.integers(2, 25))
    width, height = draw(st.integers(4, 24)) / 2, draw(st.integers(4, 24)) / 2
    return Box(draw(st.sampled_from(CLASSES)), left, top, left + width, top + height)


@dataclass
class Case:
    labels: dict  # by split: the boxes of each image
    format: str
    splits_by: str
    folders: tuple
    words: tuple
    list_words: tuple
    list_folder: str
    entry: str
    name: str
    suffix: str
    restarts_numbers: bool
    own_class_lists: bool
    windows: bool
    has_clutter: bool
    wrapper: str


def images(least):
    first = st.lists(boxes(), min_size=1, max_size=2)
    return st.builds(lambda one, rest: [one, *rest], first, st.lists(st.lists(boxes(), max_size=2), max_size=least))


cases = st.builds(
    Case,
    labels=st.fixed_dictionaries({"train": images(2), "val": images(1)}, optional={"test": images(1)}),
    format=st.sampled_from([*PER_IMAGE, "coco", "cvat"]),
    splits_by=st.sampled_from(["folders", "lists", "trainval", "yaml folders", "yaml lists", "options", "files"]),
    folders=st.sampled_from(FOLDERS),
    words=st.sampled_from(FOLDER_WORDS),
    list_words=st.sampled_from(LIST_WORDS),
    list_folder=st.sampled_from(["", "ImageSets/Main", "splits"]),
    entry=st.sampled_from(["{stem}", "{name}", "./{path}", "/old/place/{path}", "C:\\sets\\{windows}", "{absolute}"]),
    name=st.sampled_from(NAMES),
    suffix=st.sampled_from([".png", ".PNG", ".jpeg"]),
    restarts_numbers=st.booleans(),
    own_class_lists=st.booleans(),
    windows=st.booleans(),
    has_clutter=st.booleans(),
    wrapper=st.sampled_from(["", "my set-main", "test_data"]),
)


class Written:
    def __init__(self, case, top):
        self.case, self.top, self.root = case, top, top / case.wrapper
        self.is_collected = case.format not in PER_IMAGE
        self.has_folders = case.splits_by in ("folders", "yaml folders", "files")
        self.expected, self.lists, self.options, self.description = [], {}, {}, {}
        self.label_files = []
        for split in case.labels:
            self._write_split(split)
        if self.is_collected:
            self._write_collected()
        self._write_splits()
        if self.description:
            format = {} if case.format.startswith("yolo") else {"format": case.format}
            self.text(self.root / "data.yaml", json.dumps(self.description | format, indent=1))
        for name, text in CLUTTER.items() if case.has_clutter else ():
            put(self.root / name, text)

    def text(self, path, text):
        return put(path, "\ufeff" + text.replace("\n", "\r\n") if self.case.windows else text)

    def word(self, split, words=None):
        return (words or self.case.words)[SPLITS.index(split)]

    def folder(self, split, which):
        word = "" if not self.has_folders else self.word(split)
        if self.case.splits_by == "yaml folders":
            word = "abc"[SPLITS.index(split)]  # so that only the description tells
        return self.root / self.case.folders[which].format(word).strip("/")

    def classes(self, split):
        turn = SPLITS.index(split) if self.case.own_class_lists and self.has_folders else 0
        return CLASSES[turn:] + CLASSES[:turn]

    def _write_split(self, split):
        case = self.case
        start = 0 if case.restarts_numbers and self.has_folders else len(self.expected)
        for number, own in enumerate(case.labels[split], start):
            stem = case.name.format(number)
            self.expected.append((split, picture(self.folder(split, 0) / f"{stem}{case.suffix}"), own))
            if not self.is_collected:
                text = getattr(writers, case.format)(own, self.classes(split))
                self.label_files.append(self.text(self.folder(split, 1) / f"{stem}{PER_IMAGE[case.format]}", text))
        if case.format.startswith("yolo"):
            path = self.folder(split, 1) / "classes.txt" if case.own_class_lists else self.root / "my.names"
            self.text(path, "\n".join(self.classes(split)))

    def _write_collected(self):
        case, suffix = self.case, ".json" if self.case.format == "coco" else ".xml"
        write = getattr(writers, case.format)
        if case.splits_by != "files":
            by_file = {path.relative_to(self.root).as_posix(): own for _, path, own in self.expected}
            self.label_files.append(self.text(self.root / f"annotations{suffix}", write(by_file, CLASSES)))
            return
        for split in case.labels:
            by_file = {path.name: own for each, path, own in self.expected if each == split}
            path = self.root / "annotations" / f"instances_{self.word(split, case.list_words)}{suffix}"
            self.label_files.append(self.text(path, write(by_file, self.classes(split))))

    def write_list(self, name, splits):
        lines = []
        for path in (path for split, path, _ in self.expected if split in splits):
            inner = path.relative_to(self.root).as_posix()
            spellings = {"stem": path.stem, "name": path.name, "absolute": path, "windows": inner.replace("/", "\\")}
            lines.append(self.case.entry.format(path=inner, **spellings))
        return self.text(self.root / self.case.list_folder / f"{name}.txt", "\n".join(lines) + "\n\n")

    def _write_splits(self):
        how = self.case.splits_by
        for split in self.case.labels:
            if how == "trainval" and split == "train":
                self.write_list("trainval", ("train", "val"))
            elif how in ("lists", "trainval"):
                self.lists[split] = self.write_list(self.word(split, self.case.list_words), [split])
            elif how == "yaml folders":
                self.description[split] = self.folder(split, 0).relative_to(self.root).as_posix()
            elif how in ("yaml lists", "options"):
                self.lists[split] = self.write_list(f"fold-{SPLITS.index(split)}", [split])
                stated = self.options if how == "options" else self.description
                stated[split] = self.lists[split].relative_to(self.root).as_posix()

    def read(self):
        return recognise.read(self.top, splits=self.options)


def assert_all_is_accounted_for(dataset, top):
    layout = dataset.layout
    used = {path for sample in layout.samples for path in sample[1:] if path}
    listed = {layout.description, *layout.class_lists, *(p for own in layout.split_lists.values() for p in own)} - {
        None
    }
    passed_over = [path for paths in layout.passed_over.values() for path in paths]
    assert sorted([*used, *listed, *passed_over]) == sorted(path for path in top.rglob("*") if path.is_file())


@settings(max_examples=300)
@given(cases)
def test_every_layout_reads_back_the_same(case):
    with tempfile.TemporaryDirectory() as top:
        written = Written(case, Path(top))
        dataset = written.read()
        assert content_of(dataset) == sorted(written.expected)
        assert dataset.splits == [split for split in SPLITS if split in case.labels]
        assert_all_is_accounted_for(dataset, Path(top))
        assert {path.name for paths in dataset.layout.passed_over.values() for path in paths} <= CLUTTER.keys()


@settings(max_examples=200)
@given(cases, st.sampled_from(["image", "labels", "cut labels", "new image"]), st.integers(0, 99))
def test_a_lost_or_added_file_is_named_and_changes_nothing_else(case, change, choice):
    with tempfile.TemporaryDirectory() as top:
        written = Written(case, Path(top))
        position = choice % len(written.expected)
        split, image, _ = written.expected[position]
        changed = image if change == "image" else written.label_files[position % len(written.label_files)]
        if change == "new image":
            changed = picture(image.with_name("new.png"))
        elif change == "cut labels":
            assume(changed.stat().st_size > 70 and changed.suffix != ".txt")
            put(changed, changed.read_bytes()[:-20])
        else:
            assume(change == "image" or not written.is_collected)
            changed.unlink()
        try:
            dataset = written.read().require_images()
        except bench.InputError as error:
            assert changed.stem in str(error) or "no image with labels" in str(error)
            return
        assert change != "cut labels"
        said = " ".join(f"{message} {' '.join(places)}" for _, message, places in dataset.notices)
        assert (changed if change == "new image" else image).stem in said or f"'{split}' has no label files" in said
        assert_all_is_accounted_for(dataset, Path(top))
        rest = [row for row in content_of(dataset) if row[1] not in (image, changed)]
        assert all(row in written.expected for row in rest)


@settings(max_examples=60)
@given(cases, st.sampled_from(["lists", "yaml lists", "options"]))
def test_an_image_that_the_lists_put_in_two_splits_is_reported(case, splits_by):
    case.splits_by = splits_by
    with tempfile.TemporaryDirectory() as top:
        written = Written(case, Path(top))
        _, shared, own = next(row for row in written.expected if row[0] == "train")
        with written.lists["val"].open("a", encoding="utf-8") as file:
            file.write(shared.name)
        dataset = written.read()
        assert content_of(dataset) == sorted([*written.expected, ("val", shared, own)])
        assert dataset.notice("two splits").places == [f"{shared} (train and val)"]
