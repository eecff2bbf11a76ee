import json
import os
from collections import Counter

import cv2
import numpy as np
import PIL.Image
import pytest

from bench import InputError, load_dataset
from bench.data.loading import load_for_training
from bench.data.pixels import images

PICTURE = np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype=np.uint8)
LINE, BOX = "0 0.5 0.5 0.1 0.2\n", [36, 16, 8, 8]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        PIL.Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo(root, text=LINE, name="a.png", split="train"):
    put(root / "images" / split / name, PICTURE)
    put((root / "labels" / split / name).with_suffix(".txt"), text)
    return root


def voc(root, corners=(36, 16, 44, 24), size=(80, 40), stem="a", label="car"):
    box = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=False)
    )
    put(root / "JPEGImages" / f"{stem}.png", PICTURE)
    put(
        root / "Annotations" / f"{stem}.xml",
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{label}</name><bndbox>{box}</bndbox></object></annotation>",
    )
    return root


def decode(path):
    return images.decode(images.describe(path))


def remarks(dataset):
    return [str(notice) for notice in dataset.notices]


def boxes(source):
    return load_dataset(source).boxes.xywh.round(6).tolist()


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        "0,0.5,0.5,0.1,0.2",
        "0, 0.5, 0.5, 0.1, 0.2",
        "0;0,5;0,5;0,1;0,2\n;;;;",
        '"0","0.5","0.5","0.1","0.2"',
        "\ufeff0 0.5 0.5 0.1 0.2\r\n\r\n",
        "0.0\t.5\t5e-1  0.1 0.2 \r",
    ],
)
def test_yolo_lines_as_people_save_them(tmp_path, text):
    assert boxes(yolo(tmp_path, text)) == [BOX]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.1 0.1 0.87", "6 columns, expected 5.*prediction file"),
        ("0 0,5 0,5 0,1 0,1", "decimal marks"),
        ("0 0,1 0,1 0,1 0,1", "decimal marks"),
        ('0,"0,1","0,1","0,1","0,1"', "decimal marks"),
        ("0 40 20 8 8", "pixels"),
        ("car 0.5 0.5 0.1 0.1", "class should be a number"),
        ("-1 0.5 0.5 0.1 0.1", "whole numbers from 0"),
        ("0 nan 0.5 0.1 0.1", "should be a number"),
        ("0 0.5 0.5 -0.1 0.1", "negative size"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{cause}"):
        load_dataset(yolo(tmp_path, LINE + line))


def test_text_that_is_not_utf8_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt, line 1: not UTF-8"):
        load_dataset(yolo(tmp_path, LINE.encode("utf-16")))


def test_empty_and_absent_label_files_are_background(tmp_path):
    yolo(yolo(tmp_path), "", "b.png")
    put(tmp_path / "images/train/c.png", PICTURE)
    dataset = load_dataset(tmp_path)
    assert (len(dataset.images), len(dataset.boxes)) == (3, 1)
    (notice,) = remarks(dataset)
    assert "c.png" in notice and "b.png" not in notice


def test_labels_without_an_image_are_refused(tmp_path):
    put(yolo(tmp_path) / "labels/train/lost.txt", LINE)
    with pytest.raises(InputError, match=r"lost\.txt: there is no image"):
        load_dataset(tmp_path)


def test_an_image_that_cannot_be_read_is_not_passed_over(tmp_path):
    put(yolo(tmp_path) / "images/train/b.jpg", "<html>")
    with pytest.raises(InputError, match=r"b\.jpg: not a readable image"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("name", ["a.jpg.png", "P1__0.5__0___0.png", "항공 사진.PNG"])
def test_only_the_last_suffix_is_the_extension(tmp_path, name):
    dataset = load_dataset(yolo(tmp_path / "数据 集", name=name))
    assert [image.name for image in dataset.images] == [name[:-4]]
    assert dataset.fingerprint == load_dataset(yolo(tmp_path / "plain")).fingerprint


@pytest.mark.parametrize(
    "config",
    [
        "train: images/train\nval: images/val\nnames: [car, van]",
        "path: /moved/away\ntrain: [images/train]\nval: val.txt\nnames: {1: van, 0: car}",
        "train: ../images/train\nval: C:\\sets\\images\\val\ntest: ../images/test\nnc: 2\nnames: [car, van]",
    ],
)
def test_data_yaml(tmp_path, config):
    yolo(yolo(tmp_path), "1 0.5 0.5 0.1 0.2", split="val")
    put(tmp_path / "val.txt", "\ufeff/old/place/images/val/a.png\r\n")
    for source in (put(tmp_path / "data.yaml", config), tmp_path):
        dataset = load_dataset(source)
        assert dataset.classes == ("car", "van")
        assert [dataset.split(split).boxes.label.tolist() for split in dataset.splits] == [[0], [1]]


def test_a_class_beyond_the_names_is_refused(tmp_path):
    put(yolo(tmp_path, "2 0.5 0.5 0.1 0.2") / "data.yaml", "names: [car, van]")
    with pytest.raises(InputError, match=r"line 1: classes are whole numbers from 0 to 1"):
        load_dataset(tmp_path)


def test_splits_by_folder_in_either_nesting(tmp_path):
    for folder in ("train2017", "valid"):
        put(tmp_path / folder / "images/a.png", PICTURE)
        put(tmp_path / folder / "labels/a.txt", LINE)
    put(tmp_path / "test/images/a.png", PICTURE)
    put(tmp_path / "train2017/images/._a.png", b"macOS")
    dataset = load_dataset(tmp_path)
    assert dataset.splits == ["train", "val"]
    assert remarks(dataset) == ["The split 'test' has no label files and is left out."]


def test_voc_keeps_fractions(tmp_path):
    assert boxes(voc(tmp_path, (10.6, 3, 14.6, 7.25))) == [[10.6, 3, 4, 4.25]]


def test_voc_without_a_size_takes_the_images(tmp_path):
    dataset = load_dataset(voc(tmp_path, size=(0, 0)))
    assert (dataset.image_sizes.tolist(), dataset.boxes.xywh.tolist()) == ([[80, 40]], [BOX])
    assert "a.xml" in remarks(dataset)[0]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"size": (160, 80)}, "labels are for 160×80"),
        ({"corners": (1, 2, 3)}, "object 1: ymax should be a number, but is missing"),
        ({"corners": (9, 2, 3, 4)}, "object 1: the box has a negative size"),
        ({"label": "a & b"}, "not valid XML.*line 1"),
    ],
)
def test_a_bad_voc_file_is_named(tmp_path, fault, cause):
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        load_dataset(voc(tmp_path, **fault))


def test_voc_lists(tmp_path):
    for stem in "abc":
        voc(tmp_path, stem=stem)
    put(tmp_path / "SegmentationClass/a.png", PICTURE)
    put(tmp_path / "ImageSets/Main/train.txt", "\ufeffa\r\n")
    val = put(tmp_path / "ImageSets/Main/val.txt", "b\r\n")
    dataset = load_dataset(tmp_path)
    assert [(image.name, image.split) for image in dataset.images] == [("a", "train"), ("b", "val")]
    assert "c.png" in remarks(dataset)[0]
    put(val, "b\nd\n")
    with pytest.raises(InputError, match=r"val\.txt, line 2: 'd' is not an image"):
        load_dataset(tmp_path)


def test_an_empty_box_is_reported_and_kept_for_scoring(tmp_path):
    dataset = load_dataset(voc(tmp_path, (1, 4, 1, 20)))
    assert dataset.boxes.xywh.tolist() == [[1, 4, 0, 16]]
    assert "a.xml, object 1" in remarks(dataset)[0]


def test_without_a_val_split_the_last_fifth_is_one(tmp_path):
    for stem in "abcdefghij":
        voc(tmp_path, stem=stem)
    assert [image.name for image in load_for_training(tmp_path).split("val").images] == ["i", "j"]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    upright = np.zeros((40, 80, 3), np.uint8)
    upright[:16, :16] = 255
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / f"a{suffix}"
    PIL.Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    put(tmp_path / "a.txt", LINE)
    before = path.read_bytes()
    assert boxes(tmp_path) == [BOX]
    assert np.abs(decode(path).astype(int) - upright).mean() < 2
    assert path.read_bytes() == before


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3)])
def test_sixteen_bits_are_refused(tmp_path, suffix, shape):
    cv2.imwrite(str(tmp_path / f"deep{suffix}"), np.full(shape, 4095, np.uint16))
    with pytest.raises(InputError, match=rf"deep{suffix}: 16 bits"):
        decode(tmp_path / f"deep{suffix}")


def test_grey_and_opaque_images_equal_their_rgb_copies(tmp_path):
    assert (decode(put(tmp_path / "grey.tif", PICTURE[..., 0])) == PICTURE[..., [0, 0, 0]]).all()
    opaque = np.dstack([PICTURE, np.full((40, 80), 255, np.uint8)])
    assert (decode(put(tmp_path / "opaque.png", opaque)) == PICTURE).all()


def test_an_image_past_the_limit_is_refused(tmp_path):
    with pytest.raises(InputError, match="30001×1 px is over the limit"):
        decode(put(tmp_path / "long.png", np.zeros((1, 30_001), np.uint8)))


def test_the_fingerprint_sees_one_digit(tmp_path):
    before, label = load_dataset(yolo(tmp_path)).fingerprint, tmp_path / "labels/train/a.txt"
    stat = label.stat()
    put(label, LINE.replace("0.2", "0.3"))
    os.utime(label, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load_dataset(tmp_path).fingerprint != before


def test_hit_uav_has_its_published_counts(real_data):
    dataset = load_dataset(real_data / "hit-uav")
    train, val = dataset.split("train"), dataset.split("val")
    assert (len(train.images), len(train.boxes), len(val.images), val.boxes.difficult.sum()) == (1634, 15297, 290, 16)
    published = {"Person": 1168, "Car": 719, "Bicycle": 554, "OtherVehicle": 12, "DontCare": 7}
    assert Counter(val.classes[label] for label in val.boxes.label) == published


def test_visdrone_keeps_ignored_regions_apart(tmp_path):
    put(tmp_path / "VisDrone2019-DET-test-dev/images/a.jpg", PICTURE)
    text = "1,2,30,20,0,0,0,0\r\n36,16,8,8,1,4,0,1,\r\n5,5,3,3,0,11,0,0\r\n9,9,4,4,0,1,0,0"
    labels = put(tmp_path / "VisDrone2019-DET-test-dev/annotations/a.txt", text)
    dataset = load_dataset(tmp_path)
    assert [dataset.classes[label] for label in dataset.boxes.label] == ["car", "pedestrian"]
    assert (dataset.splits, dataset.boxes.crowd.tolist(), dataset.ignored.label.tolist()) == (["test"], [0, 1], [0, 11])
    put(labels, text + "\n\n1,1,5,5,0.87,4,-1,-1")
    with pytest.raises(InputError, match=r"a\.txt, line 6: .*prediction file"):
        load_dataset(tmp_path)


def test_dota_keeps_corners_and_marks(tmp_path):
    put(tmp_path / "images/a.png", PICTURE)
    text = "imagesource:GoogleEarth\ngsd:null\n10 2 20.5 8 14 18 4 12 ship 1\n1, 1, 5, 1, 5, 3, 1, 3, plane\n"
    labels = put(tmp_path / "labelTxt/a.txt", text)
    dataset = load_dataset(tmp_path)
    assert (dataset.boxes.xywh.tolist(), dataset.boxes.difficult.tolist()) == ([[4, 2, 16.5, 16], [1, 1, 4, 2]], [1, 0])
    assert dataset.classes == ("plane", "ship")
    put(labels, text + "1 1 5 1 5 3 1 plane")
    with pytest.raises(InputError, match=r"a\.txt, line 5: expected eight coordinates"):
        load_dataset(tmp_path)


def test_a_coco_folder_with_the_same_names_in_two_splits(tmp_path):
    for split, width, category in (("train", 80, 7), ("valid", 60, 3)):
        put(tmp_path / split / "a.png", PICTURE[:, :width])
        content = {
            "images": [{"id": 0, "file_name": "a.png", "width": width, "height": 40}],
            "categories": [{"id": 7, "name": "van"}, {"id": 3, "name": "car"}],
            "annotations": [{"image_id": 0, "category_id": category, "bbox": BOX, "iscrowd": int(category == 3)}],
        }
        put(tmp_path / split / "_annotations.coco.json", json.dumps(content))
    dataset = load_dataset(tmp_path).require_images()
    assert [(image.split, image.width) for image in dataset.images] == [("train", 80), ("val", 60)]
    assert (dataset.classes, dataset.boxes.label.tolist(), dataset.boxes.crowd.tolist()) == (
        ("car", "van"),
        [1, 0],
        [0, 1],
    )


def test_labels_in_pixels_can_be_scored_without_images_but_not_trained_on(tmp_path):
    (voc(voc(tmp_path), stem="b") / "JPEGImages/b.png").unlink()
    assert boxes(tmp_path) == [BOX, BOX]
    with pytest.raises(InputError, match=r"b\.xml: there is no image"):
        load_for_training(tmp_path)


def test_a_bad_first_line_does_not_change_the_format(tmp_path):
    with pytest.raises(InputError, match=r"line 1: 7 columns, expected 8 \(left"):
        load_dataset(yolo(tmp_path, "1,2,3,4,1,4,0\n" + "1,2,3,4,1,4,0,0\n" * 4))
