import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.data.dataset import Boxes, Dataset, Image
from bench.data.loading import load_for_training
from bench.data.obtaining import pipeline
from bench.data.pixels.images import decode
from bench.data.pixels.likeness import Thumbnails
from bench.data.preparation.definition import Split
from bench.data.splits.leakage import check_leaks
from bench.data.splits.splitting import resplit
from bench.workspace import Workspace


@pytest.fixture(autouse=True)
def in_a_workspace_without_dvc(monkeypatch, tmp_path):
    monkeypatch.setattr(pipeline, "record", lambda *_: None)
    monkeypatch.chdir(tmp_path)


def write(names, folder="set", deep=False):
    """A YOLO set of noise. Each image has a car, a van and a sign, and the car's width tells the image."""
    rng = np.random.default_rng(0)
    for number, name in enumerate(names, start=1):
        path = Path(folder, f"{name}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = rng.integers(256, size=(64, 64), dtype=np.uint8)
        cv2.imwrite(path, 7000 + 4 * noise.astype(np.uint16) if deep else noise)
        path.with_suffix(".txt").write_text(f"0 .5 .25 {number / 128} .25\n1 .25 .75 .25 .25\n2 .75 .75 .25 .25\n")
    Path(folder, "classes.txt").write_text("car\nvan\nsign\n")
    return folder


def frames(flights=10, each=4):
    return [f"flight{flight}_{frame:03}" for flight in range(flights) for frame in range(each)]


def splits_of(dataset, key):
    found = defaultdict(set)
    for image in dataset.images:
        found[key(image.name)].add(image.split)
    return found


def boxes_by_image(dataset):
    parts = dataset.boxes.by_image(len(dataset.images))
    return {image.name: part.xywh.tolist() for image, part in zip(dataset.images, parts, strict=True)}


def test_flights_stay_together_and_no_pixel_is_copied():
    source = bench.load_dataset(write(frames()))
    result = CliRunner().invoke(app, "data derive set new --split 7:1:2")
    assert result.exit_code == 0, result.output
    dataset = bench.load_dataset("new")
    assert [(name, len(dataset.split(name).images)) for name in dataset.splits] == [
        ("train", 28),
        ("val", 4),
        ("test", 8),
    ]
    assert all(len(splits) == 1 for splits in splits_of(dataset, lambda name: name[:-4]).values())
    assert boxes_by_image(dataset) == boxes_by_image(source)
    assert sorted(path.name for path in Path("data/prepared/new").iterdir()) == ["boxes.npz", "dataset.json"]


def test_the_same_files_give_the_same_splits_anywhere():
    first = bench.derive_data(write(frames()), "new", "7:1:2")
    moved = shutil.copytree("set", "elsewhere/copy")
    assert bench.derive_data(moved, "new", "7:1:2", workspace="other").fingerprints == first.fingerprints


def test_a_group_replaces_the_names_rule():
    names = [f"site{site}-day{day}_{frame}" for site in "ABCDE" for day in (1, 2) for frame in range(2)]
    dataset = bench.derive_data(write(names), "new", "3:1:1", group="site(.)")
    assert Counter(
        splits.pop() for splits in splits_of(dataset, lambda name: name[4]).values() if len(splits) == 1
    ) == {
        "train": 3,
        "val": 1,
        "test": 1,
    }
    with pytest.raises(bench.InputError, match="2 groups of images, too few for 3 splits"):
        bench.derive_data("set", "days", "3:1:1", group="day.")


def test_one_video_is_cut_in_the_order_of_its_frames():
    dataset = bench.derive_data(write([f"frame_{number}" for number in range(20)]), "new", "7:1:2")
    split_of = {int(image.name[6:]): image.split for image in dataset.images}
    assert [split_of[number] for number in range(20)] == ["train"] * 14 + ["val"] * 2 + ["test"] * 4


def test_copies_under_other_names_share_a_split():
    write(frames(20, 1))
    for flight in range(10):
        picture = cv2.imread(f"set/flight{flight}_000.png", cv2.IMREAD_UNCHANGED)
        cv2.imwrite(f"set/flight{flight + 10}_000.png", picture // 2 if flight % 2 else picture)
    dataset = bench.derive_data("set", "new", "5:2:3")
    assert all(len(splits) == 1 for splits in splits_of(dataset, lambda name: int(name[6:-4]) % 10).values())


def test_two_shares_leave_the_test_split_alone():
    names = [*(f"train/{name}" for name in frames()), "test/a", "test/b"]
    dataset = bench.derive_data(write(names), "new", "8:2")
    assert [image.name for image in dataset.split("test").images] == ["a", "b"]
    assert len(dataset.split("val").images) == 8
    assert bench.derive_data("set", "pooled", "8:2:0").splits == ["train", "val"]


@given(st.lists(st.integers(1, 30), min_size=3, max_size=40), st.tuples(*[st.integers(1, 9)] * 3))
def test_every_image_lands_once_with_its_group_and_no_split_is_empty(sizes, shares):
    names = [f"clip{clip}_{frame}" for clip, size in enumerate(sizes) for frame in range(size)]
    images = tuple(Image(name, Path(name), 8, 8, fault="absent") for name in names)
    boxes = Boxes.of(range(len(names)), [0] * len(names), [[0, 0, n + 1, 1] for n in range(len(names))])
    source = Dataset("set", ("car",), images, boxes)
    split = Split(dict(zip(("train", "val", "test"), shares, strict=True)), group=r"clip\d+")
    dataset = resplit(source, split, Workspace())
    assert dataset.splits == ["train", "val", "test"] and len(dataset.images) == len(names)
    assert boxes_by_image(dataset) == boxes_by_image(source)
    assert all(len(splits) == 1 for splits in splits_of(dataset, lambda name: name.split("_")[0]).values())
    for name, share in split.shares.items():
        assert len(dataset.split(name).images) <= len(names) * share / sum(shares) + max(sizes)


def test_ruling_pairs_out_early_misses_none():
    rng = np.random.default_rng(0)
    ground = rng.normal(size=(4, 32, 40)) + np.linspace(0, 3, 40) * rng.normal(size=(4, 1, 1))
    pictures = (
        (128 + 20 * (ground[np.arange(60) % 4] + rng.normal(0, 0.33, (60, 32, 40)))).clip(0, 255).astype(np.uint8)
    )
    images = []
    for number, picture in enumerate(pictures):
        cv2.imwrite(f"{number}.png", picture)
        images.append(Image(str(number), Path(f"{number}.png"), 40, 32))
    expected = np.corrcoef(pictures.reshape(60, -1))[:30, 30:].max(axis=1)
    found, _ = Thumbnails(images, Workspace()).nearest(images[:30], images[30:], 0.95)
    assert 0 < (expected > 0.95).sum() < 30 and (found > 0.95).tolist() == (expected > 0.95).tolist()
    np.testing.assert_allclose(found[found > 0.95], expected[expected > 0.95], atol=1e-5)


def test_hit_uav_is_split_by_flight_and_does_not_leak(real_data):
    whole = bench.load_dataset(real_data / "hit-uav")
    by_day = whole.only(np.array([image.name.startswith("0_") for image in whole.images]))
    assert [leak.split for leak in check_leaks(by_day, Workspace()).leaks] == ["val"]
    dataset = resplit(by_day, Split({"train": 7, "val": 1, "test": 2}), Workspace())
    assert all(len(splits) == 1 for splits in splits_of(dataset, lambda name: name[:-6]).values())
    shares = [len(dataset.split(name).images) / len(dataset.images) for name in dataset.splits]
    assert shares == pytest.approx([0.7, 0.1, 0.2], rel=0.1)
    assert check_leaks(dataset, Workspace()).leaks == ()


def test_classes_are_dropped_merged_and_ignored():
    write(["a", "b"])
    merged = bench.derive_data("set", "merged", merge="car,van=no", drop="sign")
    assert (merged.classes, merged.boxes.label.tolist(), len(merged.ignored)) == (("no",), [0] * 4, 0)
    ignored = bench.derive_data("set", "ignored", merge={"car": "no", "van": "no"}, ignore="sign")
    assert ignored.boxes.xywh.tolist() == merged.boxes.xywh.tolist()
    assert ignored.ignored.xywh.tolist() == [[40, 40, 16, 16]] * 2
    assert ignored.fingerprint != merged.fingerprint
    assert bench.derive_data("set", "into", merge="van=sign").boxes.label.tolist() == [0, 1, 1] * 2


@pytest.mark.parametrize("protocol", [None, "coco", "yolov5", "voc"])
def test_a_detection_on_an_ignored_object_is_no_false_alarm(protocol):
    write(["val/a"])
    on_sign = {"image_id": "a", "category_id": 0, "bbox": [40, 40, 16, 16], "score": 0.9}
    Path("found.json").write_text(json.dumps([on_sign, on_sign | {"bbox": [8, 40, 16, 16], "score": 0.8}]))
    bench.derive_data("set", "dropped", drop="car,sign")
    bench.derive_data("set", "ignored", drop="car", ignore="sign")
    (dropped,), (ignored,) = (bench.score(name, "found.json", protocol).values() for name in ("dropped", "ignored"))
    assert (dropped.figures["AP50"], ignored.figures["AP50"]) == pytest.approx((0.5, 1), abs=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Say what to change"),
        ({"drop": "Car"}, "Did you mean 'car'"),
        ({"drop": "car", "ignore": "car"}, "named twice"),
        ({"drop": "car,van,sign"}, "No class"),
        ({"merge": "car,van"}, "as in car,van=vehicle"),
        ({"merge": ["car=van", "van=sign"]}, "itself dropped, ignored or merged"),
        ({"merge": ["car=a", "car=b"]}, "both 'a' and 'b'"),
        ({"merge": "car=Van"}, "Spell them alike"),
        ({"split": "7"}, "as in 7:1:2"),
        ({"split": "7:-1:2"}, "as in 7:1:2"),
        ({"split": "nan:1"}, "as in 7:1:2"),
        ({"group": "("}, "not a regular expression"),
        ({"scale": "0:4095"}, "no image of more than 8 bits"),
        ({"bands": "3,2,1"}, "no TIFF"),
        ({"bands": "0,1,2"}, "numbers from 1"),
    ],
)
def test_what_cannot_be_meant_is_refused_and_leaves_no_definition(changes, message):
    with pytest.raises(bench.InputError, match=message):
        bench.derive_data(write(["a", "b"]), "new", **changes)
    assert not Path("data/datasets.yaml").exists()


def test_a_name_is_never_taken_from_another_dataset_or_a_folder():
    bench.derive_data(write(["a", "b"]), "new", drop="sign")
    for name, message in (("new", "already another dataset"), ("set", "names a file or folder")):
        with pytest.raises(bench.InputError, match=message):
            bench.derive_data("set", name, drop="van")
    assert bench.load_dataset("new").classes == ("car", "van")


def test_a_misspelt_key_in_a_definition_is_named():
    Path("data").mkdir()
    Path("data/datasets.yaml").write_text(f"new: {{from: ./{write(['a'])}, dorp: [car]}}")
    with pytest.raises(bench.InputError, match=r"datasets.yaml.*dorp"):
        bench.load_dataset("new")


def test_sixteen_bits_need_a_scale_which_tiles_and_exports_keep():
    plain = bench.load_dataset(write(["train/a", "val/b"], "plain"))
    write(["train/a", "val/b"], deep=True)
    with pytest.raises(bench.InputError, match=r"a.png: 16 bits.*--scale LOW:HIGH"):
        load_for_training("set")
    with pytest.raises(bench.InputError, match=r"nearly blank.*from 7000 to 8020"):
        bench.derive_data("set", "new", scale="0:65535")
    scaled = bench.derive_data("set", "new", scale="7000:8020")
    assert scaled.fingerprint != bench.derive_data("set", "other", scale="7000:8021").fingerprint
    exported = bench.load_dataset(bench.export_data("new", "out", "yolo"))
    for dataset in (load_for_training("new"), bench.tile_data("new", 64, 0), exported):
        assert (decode(dataset.images[1]) == decode(plain.images[1])).all()


def test_a_run_records_its_scale_and_predicts_under_it(tiny):
    write(["train/a", "train/b", "val/c"], "plain")
    bench.derive_data(write(["train/a", "train/b", "val/c"], deep=True), "new", scale="7000:8020")
    run = bench.train("yolov5n", "new", settings=tiny, device="cpu").run
    assert run.record["data"]["conversion"] == {"scale": "7000:8020"}
    deep, plain = (bench.predict(run, f"{folder}/val", settings={"confidence": 0.0}) for folder in ("set", "plain"))
    assert len(deep.detections) and deep.detections.score.tolist() == plain.detections.score.tolist()


@pytest.mark.parametrize("command", ["import new set", "derive set new", "tile set --size 64 --gap 0 --name new"])
def test_stated_splits_are_kept_for_any_current_folder(command, monkeypatch, tmp_path):
    write(["a", "b", "c"])
    Path("set/first.txt").write_text("c.png\nb.png\n")
    Path("set/second.txt").write_text("a.png\n")
    result = CliRunner().invoke(app, f"data {command} --format yolo --train set/first.txt --val second.txt")
    assert result.exit_code == 0, result.exception
    shutil.rmtree("data/prepared")
    monkeypatch.chdir("data")
    assert splits_of(bench.load_dataset("new", tmp_path), lambda name: name[0]) == {
        "a": {"val"},
        "b": {"train"},
        "c": {"train"},
    }
