"""Shapes that are not boxes, and labels that obey their format and cannot be right."""

import json

import numpy as np
import pytest
from shapely import Point, affinity, box

from bench import InputError, audit_data, load_dataset
from bench.data.loading import load_for_training
from tests.data import writers
from tests.data.writers import CAR, Box, content_of, picture, put


def read(root, name, text):
    picture(root / "a.png")
    put(root / name, text)
    return load_dataset(root)


def corners(dataset):
    return np.array([own[1:] for own in content_of(dataset)[0][2]])


def kinds(dataset):
    return {notice.kind: notice.places for notice in dataset.notices}


def test_yolo_polygons_and_oriented_boxes_give_their_hulls(tmp_path):
    text = "0 .1 .5 .2 .25 .3 .5 .2 .75\n0 .5 .5 .1 .2\n1 .5 .5 .6 .5 .55 .75\n0,.1,.1,.2,.1,.25,.2,.2,.3,.1,.3\n"
    expected = [[8, 10, 24, 30], CAR[1:], [40, 20, 48, 30], [8, 4, 20, 12]]
    np.testing.assert_allclose(corners(read(tmp_path, "a.txt", text)), expected)


@pytest.mark.parametrize("points", [".48 .45 .52 .55", ".48 .45 2 .52 .55 2"])
def test_keypoints_are_not_taken_for_a_polygon(tmp_path, points):
    with pytest.raises(InputError, match=r"a\.txt, line 1: .*kpt_shape"):
        read(tmp_path, "a.txt", f"0 .5 .5 .1 .2 {points}")
    np.testing.assert_allclose(corners(read(tmp_path, "data.yaml", "names: [car]\nkpt_shape: [2, 2]")), [CAR[1:]])


def test_labelme_shapes(tmp_path):
    shapes = [
        {"shape_type": "rectangle", "points": [[9, 8], [2, 3]]},
        {"shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"shape_type": "polygon", "points": [[30, 5], [34, 5], [32, 9]], "group_id": 1},
        {"shape_type": "point", "points": [[1, 1]]},
        {"shape_type": "polygon", "points": [[40, 5], [44, 5], [42, 12]], "group_id": 1},
    ]
    dataset = read(tmp_path, "a.json", json.dumps({"shapes": [shape | {"label": "car"} for shape in shapes]}))
    assert corners(dataset).tolist() == [[2, 3, 9, 8], [15, 15, 25, 25], [30, 5, 44, 12]]
    assert kinds(dataset) == {"no box": [f"{tmp_path}/a.json, shape 4"]}


def test_cvat_shapes(tmp_path):
    text = """<annotations><image name="a.png" width="80" height="40">
        <box label="car" xtl="30" ytl="15" xbr="50" ybr="21" rotation="30"/>
        <ellipse label="car" cx="20" cy="20" rx="10" ry="4" rotation="120"/>
        <polygon label="car" points="3.5,4;9,4;6,12"/><tag label="day"/>
        <mask label="car" rle="0, 12" left="60" top="2" width="3" height="4"/></image></annotations>"""
    ellipse = affinity.scale(Point(20, 20).buffer(1, quad_segs=200), 10, 4)
    turned = [affinity.rotate(box(30, 15, 50, 21), 30).bounds, affinity.rotate(ellipse, 120).bounds]
    dataset = read(tmp_path, "annotations.xml", text)
    np.testing.assert_allclose(corners(dataset), [*turned, [3.5, 4, 9, 12], [60, 2, 63, 6]], atol=1e-3)
    assert dataset.classes == ("car",) and "shape 4" in kinds(dataset)["no box"][0]
    assert load_dataset(tmp_path / "annotations.xml").boxes.xywh.tolist() == dataset.boxes.xywh.tolist()


def test_cvat_subsets_are_splits(tmp_path):
    subsets = {"a.png": "Train", "b.png": "Test", "c.png": "default"}
    for name in subsets:
        picture(tmp_path / "images" / name)
    put(tmp_path / "annotations.xml", writers.cvat({name: [CAR] for name in subsets}, ["car"], subsets))
    dataset = load_dataset(tmp_path)
    assert [(image.name, image.split) for image in dataset.images] == [("a", "train"), ("b", "test")]
    assert "c.png" in kinds(dataset)["unused"][0]


def test_cvat_tracks(tmp_path):
    for frame in range(3):
        picture(tmp_path / f"images/frame_{frame:06}.PNG")
    shapes = "".join(f'<box frame="{n}" outside="{n}" xtl="36" ytl="16" xbr="44" ybr="24"/>' for n in (0, 1))
    meta = "<meta><task><start_frame>0</start_frame><stop_frame>2</stop_frame></task></meta>"
    put(tmp_path / "annotations.xml", f'<annotations>{meta}<track label="car">{shapes}</track></annotations>')
    assert [boxes for _, _, boxes in content_of(load_dataset(tmp_path).require_images())] == [[CAR], [], []]


def test_a_voc_object_with_another_shape_is_never_background(tmp_path):
    def annotation(shape):
        return f"<annotation><object><name>car</name>{shape}</object></annotation>"

    turned = "<robndbox><cx>40</cx><cy>18</cy><w>20</w><h>6</h><angle>0.5</angle></robndbox>"
    expected = affinity.rotate(box(30, 15, 50, 21), 0.5, use_radians=True).bounds
    np.testing.assert_allclose(corners(read(tmp_path, "a.xml", annotation(turned))), [expected], atol=1e-5)
    with pytest.raises(InputError, match=r"a\.xml, object 1: it has <polygon>, but no <bndbox>"):
        read(tmp_path, "a.xml", annotation("<polygon><pt><x>1</x><y>2</y></pt></polygon>"))


@pytest.mark.parametrize(("one", "other"), [("car", "Car"), ("small-vehicle", "Small Vehicle"), ("car", "ｃａｒ ")])
def test_two_spellings_are_one_class(tmp_path, one, other):
    for split, name in (("train", one), ("val", other)):
        boxes = [CAR._replace(name=name)]
        put(tmp_path / f"coco/{split}.json", writers.coco({f"{split}.png": boxes}, [name]))
        put(tmp_path / f"voc/{split}/a.xml", writers.voc(boxes))
    for format in ("coco", "voc"):
        dataset = load_dataset(tmp_path / format)
        assert dataset.classes == (one,) and kinds(dataset)["classes"] == [f"{other.strip()!r} is {one!r}"]


@pytest.mark.parametrize(
    ("names", "are_alike"),
    [
        *((pair, True) for pair in (["car", "Car"], ["car", "cars"], ["bus", "buses"], ["vehicle", "vehical"])),
        *((pair, False) for pair in (["bicycle", "tricycle"], ["tank 1", "tank 2"], ["car", "cat"], ["a", "A"])),
    ],
)
def test_names_that_nearly_coincide_in_one_list_are_reported(tmp_path, names, are_alike):
    boxes = [Box(name, 10 * n, 0, 10 * n + 5, 5) for n, name in enumerate(names)]
    dataset = read(tmp_path, "all.json", writers.coco({"a.png": boxes}, names))
    assert (list(dataset.classes), "similar classes" in kinds(dataset)) == (names, are_alike)


def with_boxes(root, bboxes, **fields):
    for split in ("train", "val"):
        content = json.loads(writers.coco({picture(root / f"{split}.png").name: [CAR] * len(bboxes)}, ["car"]))
        for record, bbox in zip(content["annotations"], bboxes, strict=True):
            record |= {"bbox": bbox, **fields}
        put(root / f"{split}.json", json.dumps(content))
    return root


@pytest.mark.parametrize(
    ("bboxes", "fields", "cause"),
    [
        ([[0.4, 0.4, 0.1, 0.2]], {}, "shares of the image"),
        ([[3 * n, n, 3 * n + 5, n + 5] for n in range(24)], {}, "right and bottom"),
        ([[10, 10, 18, 18]], {"area": 64}, "right and bottom"),
        ([[400, 300, 8, 8], [500, 300, 8, 8], [4, 3, 8, 8]], {}, "wholly outside"),
    ],
)
def test_labels_that_cannot_be_right_are_not_trained_on(tmp_path, bboxes, fields, cause):
    with pytest.raises(InputError, match=rf"{cause}.*train\.json, annotations record 1"):
        load_for_training(with_boxes(tmp_path, bboxes, **fields))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"area": 30}, set()), ({"area": 6400}, {"area"}), ({"area": 0}, {"area"}), ({"id": 7}, {"repeated id"})],
)
def test_coco_fields_that_contradict_each_other(tmp_path, fields, expected):
    assert kinds(load_dataset(with_boxes(tmp_path, [[36, 16, 8, 8], [4, 3, 8, 8]], **fields))).keys() == expected


def test_an_image_with_two_records(tmp_path):
    text = writers.coco({"a.png": [CAR], "./a.png": []}, ["car"])
    with pytest.raises(InputError, match=r"a\.png has a second record"):
        read(tmp_path, "train.json", text)


def test_one_box_with_two_classes(tmp_path):
    dataset = read(tmp_path, "a.xml", writers.voc([CAR, CAR._replace(name="van"), CAR]))
    assert kinds(dataset) == {
        "repeated box": [f"{tmp_path}/a.xml, object 3"],
        "two classes": [f"{tmp_path}/a.xml, object 2"],
    }


@pytest.mark.parametrize(("stated", "is_reported"), [("b.png", True), ("old name.png", False), ("a", False)])
def test_labels_that_name_another_image(tmp_path, stated, is_reported):
    picture(tmp_path / "b.png")
    text = writers.voc([CAR]).replace("<size>", f"<filename>{stated}</filename><size>")
    assert ("other image" in kinds(read(tmp_path, "a.xml", text))) == is_reported


def test_a_class_that_is_scored_and_never_trained_on(tmp_path):
    for split, name in (("train", "car"), ("val", "van")):
        read(tmp_path / "set" / split, "a.xml", writers.voc([CAR._replace(name=name)]))
    problems = {problem.kind: problem.places for problem in audit_data(tmp_path / "set", tmp_path).problems}
    assert problems["untrained class"] == ["van"]
