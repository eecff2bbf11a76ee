"""Folders as people keep them: with conversions, copies, other tools' lists and old descriptions beside the labels."""

import cProfile
import json
import shutil

import pytest

from bench import InputError, audit_data, load_dataset
from bench.data.formats import folder, recognise
from tests.data import writers
from tests.data.test_layouts import LINE, VAN, faults, in_a_workspace, names, said, voc, yolo  # noqa: F401
from tests.data.writers import CAR, content_of, picture, put


def lists(root, **splits):
    for split, stems in splits.items():
        put(root / f"ImageSets/Main/{split}.txt", "\n".join(stems))
    return root


def test_a_conversion_without_the_difficult_boxes_agrees(tmp_path):
    text = writers.voc([CAR, VAN]).replace("<name>van</name>", "<name>van</name><difficult>1</difficult>")
    put(voc(tmp_path, "a") / "Annotations/a.xml", text)
    put(tmp_path / "labels/a.txt", LINE)
    assert content_of(load_dataset(tmp_path))[0][2] == [CAR, VAN]


@pytest.mark.parametrize(
    ("name", "text"), [("json/a.json", writers.labelme([VAN])), ("val.json", writers.coco({"a.png": [VAN]}, ["van"]))]
)
def test_a_description_says_that_the_yolo_labels_are_meant(tmp_path, name, text):
    put(yolo(tmp_path, "a") / name, text)
    with pytest.raises(InputError, match="two formats that disagree"):
        load_dataset(tmp_path)
    put(tmp_path / "data.yaml", "names: [car]")
    dataset = load_dataset(tmp_path)
    assert content_of(dataset)[0][2] == [CAR] and name in said(dataset)


@pytest.mark.parametrize(
    "text",
    [
        "",
        writers.coco({"absent.png": [VAN]}, ["van"]),
        json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1}]}),
    ],
)
def test_a_file_that_labels_none_of_the_images_is_no_rival(tmp_path, text):
    put(yolo(tmp_path, "a") / "test.json", text)
    dataset = load_dataset(tmp_path)
    assert names(dataset) == {"all": ["a"]} and "test.json" in said(dataset)


def test_the_audit_lists_every_fault_of_a_folder_with_two_formats(tmp_path):
    put(lists(voc(tmp_path, "a"), train=["a", "gone", "lost"]) / "labels/a.txt", LINE)
    assert len(faults(tmp_path)) == 2
    put(tmp_path / "labels/a.txt", LINE * 2)
    assert len(faults(tmp_path)) == 3 and "--format" in faults(tmp_path)[0]


def test_two_damaged_formats_are_named(tmp_path):
    put(tmp_path / "train.json", "{")
    put(tmp_path / "annotations.xml", "")
    with pytest.raises(InputError, match=r"train\.json"):
        load_dataset(tmp_path)
    assert "no training" not in [problem.kind for problem in audit_data(tmp_path).problems]


def test_visdrones_own_labels_are_preferred_to_their_conversion(tmp_path):
    put(yolo(tmp_path, "a") / "annotations/a.txt", writers.visdrone([CAR]) + "1,1,5,5,0,0,0,0\n")
    assert len(load_dataset(tmp_path).ignored) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("coco.names", "person\nbicycle"),
        ("labels/val/classes.txt", "car"),
        ("labels/val/classes.txt", "0\n1"),
    ],
)
def test_other_class_lists_do_not_displace_the_datasets_own(tmp_path, name, text):
    yolo(tmp_path, "train/t", "val/v", line=writers.yolo([VAN], ["car", "van"]))
    put(tmp_path / "obj.names", "car\nvan")
    put(tmp_path / name, text)
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.boxes.label.tolist()) == (("car", "van"), [1, 1])


def test_the_class_list_of_downloaded_weights_is_not_used(tmp_path):
    put(yolo(tmp_path, "a") / "weights/coco.names", "person\nbicycle")
    assert load_dataset(tmp_path).classes == ("0",)


def test_lists_with_different_classes_are_reported(tmp_path):
    for split, name in (("train", "car"), ("val", "auto")):
        put(yolo(tmp_path / split, split) / "classes.txt", name)
    assert "val/classes.txt" in said(load_dataset(tmp_path))


def test_a_second_list_adds_only_the_classes_that_are_used(tmp_path):
    put(voc(tmp_path, "a", boxes=[VAN]) / "classes.txt", "car")
    put(tmp_path / "tools/obj.names", "dog\nvan")
    assert load_dataset(tmp_path).classes == ("car", "van")


@pytest.mark.parametrize(
    "line", ["./JPEGImages/{0}.png ./Annotations/{0}.xml", "/old/JPEGImages/{0}.png 36,16,44,24,0"]
)
def test_lists_with_more_after_each_image(tmp_path, line):
    for split in ("train", "val"):
        put(voc(tmp_path, split[0]) / f"{split}.txt", line.format(split[0]))
    assert names(load_dataset(tmp_path)) == {"train": ["t"], "val": ["v"]}
    assert names(load_dataset(lists(tmp_path, train="t", val="v"))) == {"train": ["t"], "val": ["v"]}


def test_a_note_named_as_a_split_beside_vocs_lists(tmp_path):
    put(lists(voc(tmp_path, *"tv"), train="t", val="v") / "test.txt", "try 640 next")
    assert names(load_dataset(tmp_path)) == {"train": ["t"], "val": ["v"]}


def test_coco_files_may_divide_the_folders_anew(tmp_path):
    for name in ("train2017/a.png", "val2017/b.png", "val2017/c.png"):
        picture(tmp_path / name)
    put(tmp_path / "train.json", writers.coco({"a.png": [CAR], "b.png": [CAR]}, ["car"]))
    put(tmp_path / "val.json", writers.coco({"c.png": [CAR]}, ["car"]))
    assert names(load_dataset(tmp_path).require_images()) == {"train": ["a", "b"], "val": ["c"]}
    put(tmp_path / "val.json", writers.coco({"a.png": [CAR]}, ["car"]))
    with pytest.raises(InputError, match="in the folder of another split"):
        load_dataset(tmp_path).require_images()


def test_train_and_val_were_pointed_at_another_machine(tmp_path):
    text = "train: /content/set/images/train\nval: /content/set/images/val\ntest: images/test"
    put(yolo(tmp_path, "train/a", "val/b", "test/c") / "data.yaml", text)
    assert names(load_dataset(tmp_path)) == {"train": ["a"], "val": ["b"], "test": ["c"]}


def test_roboflow_names_a_val_split_that_it_did_not_make(tmp_path):
    yolo(tmp_path / "train", "a")
    put(tmp_path / "data.yaml", "train: ../train/images\nval: ../valid/images\nroboflow: {version: 1}")
    dataset = load_dataset(tmp_path)
    assert names(dataset) == {"train": ["a"]} and "../valid/images" in said(dataset)


def test_a_file_of_settings_is_no_second_description(tmp_path):
    put(yolo(tmp_path, "a") / "data.yaml", "names: [car]")
    put(tmp_path / "config.yaml", "train: fast")
    assert load_dataset(tmp_path).classes == ("car",)


def test_an_old_description_does_not_change_vocs_splits(tmp_path):
    lists(voc(tmp_path, *"abc"), train="a", val="b", test="c")
    config = put(tmp_path / "data.yaml", "train: ImageSets/Main/train.txt\nval: ImageSets/Main/val.txt")
    assert names(load_dataset(tmp_path)) == {"train": ["a"], "val": ["b"], "test": ["c"]}
    put(config, config.read_text().replace("val.txt", "test.txt"))
    with pytest.raises(InputError, match=r"data\.yaml and the lists or folders of .* give different val splits"):
        load_dataset(tmp_path)
    assert names(load_dataset(config)) == {"train": ["a"], "val": ["c"]}


def test_a_deeper_description_with_the_only_splits_is_not_passed_over(tmp_path):
    config = put(yolo(tmp_path / "set", "one/a", "two/b") / "data.yaml", "train: images/one\nval: images/two")
    put(tmp_path / "README.md", "")
    with pytest.raises(InputError, match=r"set/data\.yaml gives splits"):
        load_dataset(tmp_path)
    assert names(load_dataset(config)) == {"train": ["a"], "val": ["b"]}


def test_folders_that_name_two_splits(tmp_path):
    yolo(tmp_path, "train/a", "test/flight_train_2/b")
    with pytest.raises(InputError, match=r"b\.png name both test and train"):
        load_dataset(tmp_path)
    stated = load_dataset(tmp_path, splits={"train": "images/train", "test": "images/test"})
    assert names(stated) == {"train": ["a"], "test": ["b"]}


def test_lists_may_train_on_a_flight_with_test_in_its_name(tmp_path):
    lists(voc(tmp_path, "flight_test_2/a", "lake/b"), train="a", val="b")
    assert names(load_dataset(tmp_path)) == {"train": ["a"], "val": ["b"]}


def test_stated_folders_choose_between_two_cameras(tmp_path):
    for camera in ("visible", "infrared"):
        picture(tmp_path / camera / "train/a.png")
    put(tmp_path / "Annotations/a.xml", writers.voc([CAR]))
    with pytest.raises(InputError, match=r"would share one label file.*--train"):
        load_dataset(tmp_path)
    dataset = load_dataset(tmp_path, splits={"train": "infrared/train"})
    assert content_of(dataset) == [("train", tmp_path / "infrared/train/a.png", [CAR])]


def test_predictions_for_the_backgrounds_alone_do_not_become_labels(tmp_path):
    picture(yolo(tmp_path, "a") / "images/background.png")
    put(tmp_path / "runs/detect/labels/background.txt", LINE)
    dataset = load_dataset(tmp_path)
    assert len(dataset.boxes) == 1 and "runs/detect/labels" in said(dataset)


@pytest.mark.parametrize("count", [2, folder.FEW + 2])
def test_an_absent_frame_is_not_another_sequences(tmp_path, count):
    frames = [f"s{sequence}/img1/{frame}.png" for sequence in range(count) for frame in (1, 2)]
    put(tmp_path / "train.json", writers.coco({name: [CAR] for name in frames}, ["car"]))
    present = [picture(tmp_path / "train" / name) for name in frames[1:]]
    first, *rest = load_dataset(tmp_path).images
    assert "no image named '1'" in first.fault
    assert [image.path for image in rest] == present


@pytest.mark.parametrize("absent", ["train", "val"])
def test_a_sequence_that_is_wholly_absent_takes_no_frame_of_another(tmp_path, absent):
    sequences = {"train": "s1", "val": "s1"} | {absent: "s2"}
    listed, coco = voc(tmp_path / "listed", "s1/1"), tmp_path / "coco"
    picture(coco / "images/s1/1.png")
    for split, sequence in sequences.items():
        put(listed / f"{split}.txt", f"{sequence}/1")
        put(coco / f"{split}.json", writers.coco({f"{sequence}/1.png": [CAR]}, ["car"]))
    with pytest.raises(InputError, match=r"val.txt, line 1: .* both lead to .*one of them is absent"):
        load_dataset(listed)
    assert "one of them is absent" in load_dataset(coco).images[1].fault


def sequences_with_gaps(root, count, labels, absent):
    """Every other sequence lacks the `absent` of its two frames. Returns the frames that are here."""
    frames = [(f"s{sequence:02}", frame) for sequence in range(count) for frame in (1, 2)]
    gone = {(f"s{sequence:02}", frame) for sequence in range(1, count, 2) for frame in absent}
    if labels == "coco":
        put(root / "all.json", writers.coco({f"{name}/rgb/{frame}.png": [CAR] for name, frame in frames}, ["car"]))
    for name, frame in frames:
        if labels == "coco for each":
            put(root / name / "labels.json", writers.coco({"rgb/1.png": [CAR], "rgb/2.png": [CAR]}, ["car"]))
        elif labels != "coco":
            put(root / f"{name}/gt/{frame}.xml", writers.voc([CAR]))
    if labels == "listed voc":
        put(root / "train.txt", "".join(f"/old/{name}/rgb/{frame}.png\n" for name, frame in frames))
    return [picture(root / f"{name}/rgb/{frame}.png") for name, frame in frames if (name, frame) not in gone]


@pytest.mark.parametrize("absent", [[2], [1, 2]])
@pytest.mark.parametrize("labels", ["coco", "coco for each", "voc", "listed voc"])
def test_absent_frames_cost_no_search_of_every_sequence(tmp_path, labels, absent):
    calls = []
    for count in (20, 80):
        present = sequences_with_gaps(tmp_path / str(count), count, labels, absent)
        with cProfile.Profile() as profile:
            dataset = recognise.examine(tmp_path / str(count))
        calls.append(sum(entry.callcount for entry in profile.getstats()))
        assert [image.path for image in dataset.images if not image.fault] == present
    assert calls[1] < 4.4 * calls[0]


@pytest.mark.parametrize("stated", [None, "images", "JPEGImages"])
@pytest.mark.parametrize("duplicate", [shutil.copytree, lambda old, new: new.symlink_to(old.name)])
def test_a_link_to_the_images_or_a_copy_of_them_is_read_once(tmp_path, duplicate, stated):
    lists(voc(tmp_path, "a", "b"), train="a", val="b")
    splits = stated and {"train": stated}
    expected = content_of(load_dataset(tmp_path, splits=stated and {"train": "JPEGImages"}))
    duplicate(tmp_path / "JPEGImages", tmp_path / "images")
    duplicate(tmp_path / "Annotations", tmp_path / "labels")
    assert content_of(load_dataset(tmp_path, splits=splits)) == expected


def test_a_list_may_name_the_images_through_a_link(tmp_path):
    (voc(tmp_path, "a", "b") / "images").symlink_to("JPEGImages")
    put(tmp_path / "train.txt", "./images/a.png")
    put(tmp_path / "val.txt", str(tmp_path / "images/b.png"))
    assert [(split, boxes) for split, _, boxes in content_of(load_dataset(tmp_path))] == [
        ("train", [CAR]),
        ("val", [CAR]),
    ]


def test_another_image_of_the_same_name_is_no_copy(tmp_path):
    picture(voc(tmp_path, "a") / "images/a.png", shade=255)
    with pytest.raises(InputError, match="would share one label file"):
        load_dataset(tmp_path)


def test_many_tasks_whose_frames_have_the_same_name(tmp_path):
    paths = [picture(tmp_path / f"task{task:02}/images/frame_0.png") for task in range(folder.FEW + 2)]
    for path in paths:
        put(path.parents[1] / "annotations/instances_default.json", writers.coco({path.name: [CAR]}, ["car"]))
    assert [image.path for image in load_dataset(tmp_path).images] == paths


def test_labels_of_a_sequence_without_images_stay_its_own(tmp_path):
    put(voc(tmp_path, "s1/1", "s2/1") / "Annotations/s3/1.xml", writers.voc([VAN]))
    assert [bool(image.fault) for image in load_dataset(tmp_path).images] == [True, False, False]


def test_a_list_tells_apart_the_labels_of_absent_frames(tmp_path):
    for sequence, box in (("s1", CAR), ("s2", VAN)):
        put(tmp_path / f"Annotations/{sequence}/1.xml", writers.voc([box]))
    put(tmp_path / "val.txt", "s2/1")
    assert [boxes for _, _, boxes in content_of(load_dataset(tmp_path))] == [[VAN]]


def test_images_that_cannot_be_read_by_their_suffix_are_named(tmp_path):
    put(yolo(tmp_path, "a") / "images/b.HEIC", "")
    picture(tmp_path / "images/@eaDir/a.png/thumbnail.png")
    dataset = load_dataset(tmp_path)
    assert names(dataset) == {"all": ["a"]} and "b.HEIC" in said(dataset)


@pytest.mark.parametrize("row", ['36,16,44,16,44,24,36,24,"car",0', "gsd:0,1\n36;16;44,0;16;44;24;36;24;car;0"])
def test_dota_as_spreadsheets_save_it(tmp_path, row):
    picture(tmp_path / "images/a.png")
    put(tmp_path / "labelTxt/a.txt", row)
    assert content_of(load_dataset(tmp_path))[0][2] == [CAR]


def test_an_image_record_whose_name_is_a_folder(tmp_path):
    picture(tmp_path / "a.png")
    put(tmp_path / "train.json", writers.coco({"a.png": [CAR], "/": [CAR]}, ["car"]))
    assert "missing image" in [problem.kind for problem in audit_data(tmp_path).problems]


def test_a_broken_link_among_the_copies_of_listed_images(tmp_path):
    put(yolo(tmp_path / "set", "b") / "train.txt", str(yolo(tmp_path / "original", "a") / "images/a.png"))
    (tmp_path / "set/images/a.png").symlink_to("nowhere")
    assert load_dataset(tmp_path / "set").images[0].path == tmp_path / "original/images/a.png"
