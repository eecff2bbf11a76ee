"""Where the splits, the classes and the format come from, and what happens when two sources disagree."""

import json
import shutil

import pytest

import bench
from bench import InputError, audit_data, load_dataset
from bench.data.loading import load_for_training
from bench.data.obtaining import pipeline
from bench.reporting.dataset_tables import audit_table
from tests.data import writers
from tests.data.writers import CAR, content_of, picture, put

LINE = writers.yolo([CAR], ["car"])
VAN = CAR._replace(name="van", left=30)


@pytest.fixture(autouse=True)
def in_a_workspace(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("workspace"))
    monkeypatch.setattr(pipeline, "record", lambda *_: None)


def yolo(root, *names, line=LINE):
    for name in names:
        picture(root / "images" / f"{name}.png")
        put(root / "labels" / f"{name}.txt", line)
    return root


def voc(root, *names, boxes=(CAR,)):
    for name in names:
        picture(root / "JPEGImages" / f"{name}.png")
        put(root / "Annotations" / f"{name}.xml", writers.voc(boxes))
    return root


def names(dataset):
    return {split: [image.name for image in dataset.split(split).images] for split in dataset.splits}


def said(dataset):
    return "\n".join(f"{message}: {' '.join(places)}" for _, message, places in dataset.notices)


def faults(source):
    (notice,) = (problem for problem in audit_data(source).problems if problem.kind == "fault")
    return notice.places


@pytest.mark.parametrize(
    "val", ["../B/images/val", "{top}/B/images/val", "..\\B\\images\\val", "../B/val.txt", "b.txt"]
)
def test_a_split_outside_the_folder_is_the_one_that_is_read(tmp_path, val):
    own = yolo(tmp_path / "A", "train/t", "val/v")
    yolo(tmp_path / "B", "val/v", line=writers.yolo([VAN], ["van"]))
    picture(tmp_path / "B/images/val/v.png", shade=9)
    put(tmp_path / "B/val.txt", "./images/val/v.png")
    put(own / "b.txt", str(tmp_path / "B/images/val/v.png"))
    config = put(own / "data.yaml", f"train: images/train\nval: {val.format(top=tmp_path)}\nnames: [car]")
    for source in (config, own):
        dataset = load_dataset(source)
        assert content_of(dataset)[1:] == [("val", tmp_path / "B/images/val/v.png", [VAN._replace(name="car")])]
        assert "A/images/val/v.png" in said(dataset)


def test_a_list_names_images_from_its_own_folder(tmp_path):
    yolo(yolo(tmp_path, "train/t", "val/v") / "B", "val/v")
    put(tmp_path / "B/val.txt", "./images/val/v.png")
    (image,) = load_dataset(tmp_path, splits={"val": "B/val.txt"}).images
    assert image.path == tmp_path / "B/images/val/v.png"


def test_a_coco_file_outside_the_folder_keeps_its_own_images(tmp_path):
    for folder, split in (("A", "train"), ("A", "val"), ("B", "val")):
        picture(tmp_path / folder / split / "1.png")
        put(tmp_path / folder / f"annotations/{split}.json", writers.coco({f"{split}/1.png": [CAR]}, ["car"]))
    splits = {"train": "annotations/train.json", "val": tmp_path / "B/annotations/val.json"}
    paths = [image.path for image in load_dataset(tmp_path / "A", splits=splits).images]
    assert paths == [tmp_path / "A/train/1.png", tmp_path / "B/val/1.png"]


def test_a_split_outside_the_folder_that_is_absent_is_not_replaced(tmp_path):
    put(yolo(tmp_path, "train/t", "val/v") / "data.yaml", "train: images/train\nval: /mnt/B/images/val")
    with pytest.raises(InputError, match=rf"/mnt/B/images/val.*does not exist.*{tmp_path}/images/val"):
        load_dataset(tmp_path)


def test_roboflows_stray_dots(tmp_path):
    for split in ("train", "valid"):
        yolo(tmp_path / "set" / split, split[0])
    config = put(tmp_path / "set/data.yaml", "train: ../train/images\nval: ../valid/images\n")
    assert names(load_dataset(config)) == {"train": ["t"], "val": ["v"]}
    yolo(tmp_path / "train", "other")
    with pytest.raises(InputError, match=rf"{tmp_path}/train/images.*{tmp_path}/set/train/images"):
        load_dataset(config)
    put(config, config.read_text() + "roboflow: {version: 1}")
    assert names(load_dataset(config)) == {"train": ["t"], "val": ["v"]}


@pytest.mark.parametrize(
    "text", ["train: ../set/images/train\nval: ../set/images/val", "path: ../set\ntrain: images/train\nval: images/val"]
)
def test_a_description_apart_from_its_data(tmp_path, text):
    put(yolo(tmp_path / "set", "train/t", "val/v") / "set.names", "car")
    picture(tmp_path / "cfg/logo.png")
    dataset = load_dataset(put(tmp_path / "cfg/x.yaml", text))
    assert (names(dataset), dataset.classes, dataset.notices) == ({"train": ["t"], "val": ["v"]}, ("car",), ())


@pytest.mark.parametrize(
    "text", ["path: {0}\ntrain: images/train\nval: images/val", "train: {0}/images/train\nval: {0}/images/val"]
)
def test_an_imported_copy_is_read_and_not_its_original(tmp_path, text):
    put(yolo(tmp_path, "train/t", "val/v") / "data.yaml", text.format(tmp_path))
    assert all(image.path.parts[:2] == ("data", "raw") for image in bench.import_data("mine", tmp_path).images)


@pytest.mark.parametrize("text", ["path: {0}\ntrain: images/train", "train: {0}/images/train"])
def test_a_copy_whose_description_points_at_the_original(tmp_path, text):
    put(yolo(tmp_path / "A", "train/t") / "data.yaml", text.format(tmp_path / "A"))
    copy = shutil.copytree(tmp_path / "A", tmp_path / "copy")
    assert load_dataset(copy).images[0].path.is_relative_to(copy)
    put(copy / "labels/train/t.txt", "")
    with pytest.raises(InputError, match=r"describes .*/A, which differs from .*/copy in labels/train/t\.txt"):
        load_dataset(copy)
    assert len(load_dataset(copy / "data.yaml").boxes) == 1


def test_a_description_in_the_folder_gives_the_splits_of_any_format(tmp_path):
    for name, stems in {"one": "a", "two": "b"}.items():
        put(voc(tmp_path, stems) / f"{name}.txt", stems)
    put(tmp_path / "data.yaml", "train: two.txt\nval: one.txt")
    assert names(load_dataset(tmp_path)) == {"train": ["b"], "val": ["a"]}
    put(tmp_path / "data.yaml", "train: left/over\nnames: [bus]")
    assert "data.yaml" in load_dataset(tmp_path).notice("layout").places[0]


def test_other_projects_files_do_not_interfere(tmp_path):
    yolo(tmp_path / "sets/a", "train/t")
    put(tmp_path / "sets/b/classes.txt", "bus\ncar\ncar")
    put(tmp_path / "calibration/K.txt", "1 0 0 0 1 0 0 0 1")
    assert load_dataset(put(tmp_path / "a.yaml", "train: sets/a/images\nnames: [car]")).notices == ()


def test_the_audit_goes_on_when_no_listed_image_is_there(tmp_path):
    put(yolo(tmp_path, "a") / "train.txt", "gone\nlost")
    audit = audit_data(tmp_path)
    assert len(faults(tmp_path)) == 2 and "'lost'" in str(audit_table(audit))
    assert bench.plot_sizes(audit.dataset) == []


def test_cvats_three_lists(tmp_path):
    for subset in ("Train", "Validation", "Test"):
        picture(tmp_path / f"obj_{subset}_data/{subset[:2]}.png")
        put(tmp_path / f"obj_{subset}_data/{subset[:2]}.txt", LINE)
        put(tmp_path / f"{subset}.txt", f"data/obj_{subset}_data/{subset[:2]}.png\n")
    put(tmp_path / "obj.names", "car\n")
    put(tmp_path / "obj.data", "classes = 1\nTrain = data/Train.txt\n")
    dataset = load_for_training(tmp_path)
    assert (names(dataset), dataset.notices) == ({"train": ["Tr"], "val": ["Va"], "test": ["Te"]}, ())


@pytest.mark.parametrize("lists", [{"trainval": "a b c", "val": "c"}, {"trainval": "a b c", "train": "a b"}])
def test_trainval_is_divided(tmp_path, lists):
    for name, stems in lists.items():
        put(tmp_path / f"ImageSets/Main/{name}.txt", stems.replace(" ", "\n"))
    assert names(load_dataset(voc(tmp_path, *"abc"))) == {"train": ["a", "b"], "val": ["c"]}


def test_trainval_is_divided_in_coco(tmp_path):
    for name, stems in {"trainval": "abc", "val": "c"}.items():
        put(
            tmp_path / f"{name}.json",
            writers.coco({picture(tmp_path / f"{s}.png").name: [CAR] for s in stems}, ["car"]),
        )
    assert names(load_dataset(tmp_path)) == {"train": ["a", "b"], "val": ["c"]}


@pytest.mark.parametrize(
    ("stems", "val"),
    [
        ([f"P{scene}__1__{left}___0" for scene in (1, 2, 3) for left in (0, 20, 40, 60)], "P3__"),
        ([f"{video}_{n:04}" for video, frames in (("a1", 3), ("a2", 4), ("b", 13)) for n in range(frames)], "a2_"),
        ([f"{folder}/{n:06}" for folder in ("north", "south") for n in range(5)], "south/"),
    ],
)
def test_the_held_out_split_shares_no_scene_or_sequence(tmp_path, stems, val):
    dataset = load_for_training(yolo(tmp_path, *stems))
    assert [image.split == "val" for image in dataset.images] == [val in stem for stem in stems]
    audited = audit_data(tmp_path).to_json()["splits"]
    assert {split: part["fingerprint"] for split, part in audited.items()} == dataset.fingerprints


def test_the_held_out_split_has_boxes(tmp_path):
    assert names(load_for_training(yolo(yolo(tmp_path, *"abcd"), "e", line="")))["val"] == ["d"]


def test_each_folders_class_list_is_matched_by_name(tmp_path):
    for split, classes in (("train", "car\nperson"), ("val", "person\ncar")):
        put(yolo(tmp_path / split, split) / "classes.txt", classes)
    assert [boxes[0].name for _, _, boxes in content_of(load_dataset(tmp_path))] == ["car", "person"]
    put(tmp_path / "data.yaml", "names: [car, person]")
    with pytest.raises(InputError, match=r"data\.yaml gives 'person' the number 1, but .*val/classes\.txt gives it 0"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["x.names", "_darknet.labels", "cfg/voc.names", "labels/Classes.txt"])
def test_class_lists_by_any_usual_name(tmp_path, name):
    put(yolo(tmp_path, "a") / name, "car\nvan\n")
    assert load_dataset(tmp_path).classes == ("car", "van")


def test_two_class_lists_that_disagree(tmp_path):
    put(yolo(tmp_path, "a") / "coco.names", "person\ncar")
    put(tmp_path / "mine.names", "car")
    with pytest.raises(InputError, match=r"coco\.names and .*mine\.names number the classes differently"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("text", ["[no, 010, 1.10, null]", "{0: no, 1: 010, 2: 1.10, 3: null}"])
def test_names_stay_words(tmp_path, text):
    put(yolo(tmp_path, "a") / "data.yaml", f"version: 2024-13-01\nnames: {text}")
    assert load_dataset(tmp_path).classes == ("no", "010", "1.10", "null")


@pytest.mark.parametrize(("name", "content"), [("data.yaml", b""), ("mine.yaml", "names: [car]".encode("utf-16"))])
def test_a_damaged_description_is_not_passed_over(tmp_path, name, content):
    put(yolo(tmp_path, "a") / name, content)
    with pytest.raises(InputError, match=name):
        load_dataset(tmp_path)


def test_a_misspelt_key_is_named(tmp_path):
    put(yolo(tmp_path, "a/t", "b/v") / "data.yaml", "train: images/a\neval: images/b\nnames: [car]\nnc: 1\npath: .")
    assert load_dataset(tmp_path).notice("layout").places == [f"{tmp_path}/data.yaml: 'eval', where 'val' may be meant"]


def test_a_folder_and_a_dataset_of_one_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = yolo(tmp_path / "my-flights", "a")
    imported = bench.import_data("my-flights", folder)
    assert load_dataset("my-flights").fingerprint == imported.fingerprint
    put(folder / "labels/a.txt", LINE.replace("0.2", "0.21"))
    yolo(tmp_path / "synthetic", "a")
    for name in ("my-flights", "synthetic"):
        with pytest.raises(InputError, match=rf"Write \./{name} for the folder, or data/prepared/{name} for"):
            load_dataset(name)
    assert load_dataset("./my-flights").fingerprint != imported.fingerprint
    assert load_dataset("data/prepared/my-flights").fingerprint == imported.fingerprint


def test_a_folder_without_labels_does_not_hide_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench.import_data("mine", yolo(tmp_path / "source", "a"))
    put(tmp_path / "mine/download.zip", "")
    assert len(load_dataset("mine").images) == 1


def test_labels_without_images_in_a_flat_folder(tmp_path):
    picture(tmp_path / "a.png")
    for name, content in {"a.txt": LINE, "lost.txt": LINE, "notes.txt": "flown at 60 m"}.items():
        put(tmp_path / name, content)
    with pytest.raises(InputError, match=r"lost\.txt: there is no image named 'lost' for these labels\.$"):
        load_dataset(tmp_path)
    put(tmp_path / "lost.txt", "")
    assert "lost.txt" in said(load_dataset(tmp_path))


def test_backgrounds_without_boxes_and_many_lists(tmp_path):
    for stem in "abc":
        picture(tmp_path / f"images/targets/{stem}.png")
        picture(tmp_path / f"mixed/{stem}.png")
        picture(tmp_path / f"annotations/masks/{stem}_pixels0.png")
        put(tmp_path / f"annotations/bboxes/{stem}.xml", writers.voc([CAR]))
    picture(tmp_path / "images/backgrounds/sky.png")
    put(tmp_path / "annotations/bboxes/sky.xml", "<annotation><object><name>Target</name></object></annotation>")
    for name, stems in {"train_full": "a\nsky", "val_full": "b", "test_full": "c", "test_v1": "a"}.items():
        put(tmp_path / f"splits/{name}.txt", stems)

    dataset = load_dataset(tmp_path)
    assert (names(dataset), dataset.classes) == ({"all": ["sky", "a", "b", "c"]}, ("car",))
    assert all(text in said(dataset) for text in ("sky.xml, object 1", "--train", "test_v1.txt", "mixed/a.png"))
    splits = {split: f"splits/{split}_full.txt" for split in ("train", "val", "test")}
    description = put(tmp_path.parent / "sirst.yaml", json.dumps({"path": str(tmp_path), **splits}))
    for stated in (load_dataset(tmp_path, splits=splits), load_dataset(description)):
        assert names(stated) == {"train": ["sky", "a"], "val": ["b"], "test": ["c"]}


def test_the_audit_lists_every_fault(tmp_path):
    yolo(tmp_path, "a", "b", "c")
    put(tmp_path / "train.txt", "a\ngone\nb\nlost\n")
    put(tmp_path / "val.txt", "c\nabsent\n")
    put(tmp_path / "labels/a.txt", f"0 40 20 8 8\n{LINE}0 0.5\n-1 .5 .5 .1 .1\n0 .5 .5 -.1 .1")
    put(tmp_path / "labels/b.txt", LINE.encode("utf-16"))
    expected = ["train.txt, line 2", "train.txt, line 4", "val.txt, line 2", "b.txt, line 1"]
    expected += [f"a.txt, line {line}" for line in (1, 3, 4, 5)]
    assert sorted(fault.split(":")[0].split("/")[-1] for fault in faults(tmp_path)) == sorted(expected)
    printed = " ".join(str(audit_table(audit_data(tmp_path))).split())
    assert all(place in printed for place in expected) and "train labels 2 labels/*.txt" in printed
    with pytest.raises(InputError, match="8 faults in all"):
        load_dataset(tmp_path)


def test_the_audit_lists_the_faults_of_an_import_that_failed(tmp_path):
    with pytest.raises(InputError, match="2 faults in all"):
        bench.import_data("mine", yolo(tmp_path, "a", "b", line=LINE + "0 0.5"))
    assert len(faults("mine")) == 2


def test_the_audit_lists_every_bad_coco_record(tmp_path):
    content = json.loads(writers.coco({picture(tmp_path / "a.png").name: [CAR] * 5}, ["car"]))
    put(tmp_path / "train.json", json.dumps(content))
    for record, change in enumerate([{"image_id": 9}, {"category_id": 9}, {"area": -1}, {"iscrowd": "maybe"}]):
        content["annotations"][record] |= change
    put(tmp_path / "val.json", json.dumps(content))
    content["annotations"][0]["bbox"] = content["annotations"][3]["bbox"] = [1, 2]
    put(tmp_path / "test.json", json.dumps(content))
    assert [fault.split(":")[0].split("/")[-1] for fault in faults(tmp_path)] == [
        f"{split}.json, annotations record {record}"
        for split, records in (("val", (1, 2, 3, 4)), ("test", (1, 4)))
        for record in records
    ]


def test_labels_in_two_formats(tmp_path):
    put(voc(tmp_path, "a") / "labels/a.txt", LINE)
    assert "--format" in said(load_dataset(tmp_path))
    put(tmp_path / "labels/a.txt", writers.yolo([VAN], ["van"]))
    with pytest.raises(InputError, match=r"a\.xml.*a\.txt.*--format"):
        load_dataset(tmp_path)
    assert [content_of(load_dataset(tmp_path, format=each))[0][2][0].left for each in ("voc", "yolo")] == [36, 30]
    put(tmp_path / "data.yaml", "format: yolo\nnames: [van]")
    assert content_of(load_dataset(tmp_path))[0][2] == [VAN]


def test_two_text_formats(tmp_path):
    put(yolo(tmp_path, "a") / "annotations/a.txt", writers.visdrone([CAR, VAN]))
    with pytest.raises(InputError, match="two formats that disagree"):
        load_dataset(tmp_path)
    assert [len(load_dataset(tmp_path, format=each).boxes) for each in ("yolo", "visdrone")] == [1, 2]


def test_lists_that_contradict_the_folders_or_each_other(tmp_path):
    yolo(tmp_path, "train/a", "train/b", "test/c")
    put(tmp_path / "train.txt", "a")
    put(tmp_path / "val.txt", "b")
    assert names(load_dataset(tmp_path)) == {"train": ["a"], "val": ["b"]}
    put(tmp_path / "train.txt", "a\nc")
    with pytest.raises(InputError, match=r"train\.txt puts .*c\.png into train, but its folder puts it into test"):
        load_dataset(tmp_path)
    put(tmp_path / "ImageSets/Main/train.txt", "a")
    with pytest.raises(InputError, match=r"Main/train\.txt and .*train\.txt give different train splits"):
        load_dataset(tmp_path)
    assert names(load_dataset(tmp_path, splits={"train": "train.txt"})) == {"train": ["c", "a"]}


def test_predictions_inside_a_dataset_never_become_its_labels(tmp_path):
    picture(yolo(tmp_path, "a") / "images/background.png")
    for stem in ("a", "background"):
        put(tmp_path / f"runs/detect/labels/{stem}.txt", writers.yolo([VAN], ["van"]))
    dataset = load_dataset(tmp_path)
    assert dataset.boxes.xywh[:, 0].round().tolist() == [36] and "runs/detect/labels" in said(dataset)
    other = load_dataset(put(tmp_path / "data.yaml", "train: images\nlabels: runs/detect/labels"))
    assert other.boxes.xywh[:, 0].round().tolist() == [30, 30]


def test_a_workspace_inside_the_dataset_is_no_part_of_it(tmp_path):
    picture(tmp_path / "a.png")
    put(tmp_path / "a.txt", LINE)
    picture(tmp_path / "reports/data/x/sizes.png")
    assert names(load_dataset(tmp_path)) == {"all": ["a"]}


def test_names_match_in_any_case_and_with_the_images_suffix(tmp_path):
    for image, labels in (("DJI_1.PNG", "dji_1.TXT"), ("b.png", "b.png.txt"), ("e\u0301.png", "\u00e9.txt")):
        picture(tmp_path / "images" / image)
        put(tmp_path / "labels" / labels, LINE)
    dataset = load_dataset(tmp_path)
    assert (len(dataset.images), len(dataset.boxes), dataset.notices) == (3, 3, ())


def test_sequences_whose_frames_have_the_same_names(tmp_path):
    for sequence, box in (("s1", CAR), ("s2", VAN)):
        picture(tmp_path / sequence / "img1/1.png")
        put(tmp_path / sequence / "gt/1.xml", writers.voc([box]))
    assert [boxes for _, _, boxes in content_of(load_dataset(tmp_path))] == [[CAR], [VAN]]
    (tmp_path / "s2/img1/1.png").rename(tmp_path / "s2/img1/2.png")
    with pytest.raises(InputError, match=r"s2/gt/1\.xml"):
        load_for_training(tmp_path)


def test_only_the_labels_lie_in_the_folders_of_splits(tmp_path):
    for split in ("train", "val"):
        picture(tmp_path / f"images/{split[0]}.png")
        put(tmp_path / f"{split}/labelTxt/{split[0]}.txt", writers.dota([CAR]))
    assert names(load_dataset(tmp_path)) == {"train": ["t"], "val": ["v"]}


def test_a_splits_word_at_the_start_of_a_folder_counts_beside_train(tmp_path):
    assert names(load_dataset(yolo(tmp_path, "site/a", "test_site/b"))) == {"all": ["a", "b"]}
    assert names(load_dataset(yolo(tmp_path, "train_site/c"))) == {"train": ["c"], "test": ["b"]}


def test_splits_in_a_form_that_is_not_read_are_reported(tmp_path):
    put(yolo(tmp_path, "train_1", "test_1") / "splits.csv", "image,split\nimages/train_1.png,train")
    assert all(text in said(load_dataset(tmp_path)) for text in ("splits.csv", "test_1.png"))


def test_an_image_named_as_a_split(tmp_path):
    for stem in ("test", "other"):
        picture(tmp_path / f"{stem}.png")
        put(tmp_path / f"{stem}.txt", LINE)
    assert names(load_dataset(tmp_path)) == {"all": ["other", "test"]}


@pytest.mark.parametrize(
    "options", [{"format": "vok"}, {"format": "coco"}, {"splits": {"dev": "a"}}, {"splits": {"val": "absent.txt"}}]
)
def test_bad_options_are_named(tmp_path, options):
    with pytest.raises(InputError, match=r"vok|no labels in coco format|'dev'|absent\.txt"):
        load_dataset(voc(tmp_path, "a"), **options)


def test_coco_files_can_be_stated(tmp_path):
    for stem in "ab":
        put(tmp_path / f"{stem}.json", writers.coco({picture(tmp_path / f"{stem}.png").name: [CAR]}, ["car"]))
    with pytest.raises(InputError, match=r"a\.json and .*b\.json both hold.*--train"):
        load_dataset(tmp_path)
    assert names(load_dataset(tmp_path, splits={"val": "a.json", "train": "b.json"})) == {"train": ["b"], "val": ["a"]}


def test_lists_that_contradict_the_coco_files(tmp_path):
    for split in ("train", "val"):
        put(tmp_path / f"{split}.json", writers.coco({picture(tmp_path / f"{split[0]}.png").name: [CAR]}, ["car"]))
    put(tmp_path / "val.txt", "v.png")
    assert names(load_dataset(tmp_path)) == {"train": ["t"], "val": ["v"]}
    put(tmp_path / "val.txt", "t.png")
    with pytest.raises(InputError, match=r"val\.txt puts .*t\.png into val, but .*train\.json has it"):
        load_dataset(tmp_path)


def test_a_moved_dataset_keeps_its_fingerprint(tmp_path):
    put(yolo(tmp_path / "old", "train/t", "val/v") / "data.yaml", f"train: {tmp_path}/old/images/train\nnames: [car]")
    before = load_dataset(tmp_path / "old").fingerprints
    assert load_dataset(shutil.move(tmp_path / "old", tmp_path / "new") / "data.yaml").fingerprints == before
