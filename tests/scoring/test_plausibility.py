"""Predictions that obey their format and cannot be what was meant."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench

WIDTH, HEIGHT = 200, 100  # of the images that `write` makes
IMAGES, CLASSES = range(12), (0, 1, 2, 3)


def objects(seed=0):
    """Ten boxes an image, none square and no two overlapping."""
    rng = np.random.default_rng(seed)
    return [
        (image, int(rng.integers(4)), [20 * n + int(rng.integers(4)), int(rng.integers(5, 70)), 7, 16])
        for image in IMAGES
        for n in range(10)
    ]


def scored(rows):
    return [(*row, 0.95 - n / 1000) for n, row in enumerate(rows)]


def ap(*paths, **options):
    return bench.score(*paths, **options)["aitod"].figures["AP50"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "left, top, right, bottom, and not"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "centre x, centre y, width, height, and not"),
        (lambda x, y, w, h: [y, x, y + h, x + w], "right, bottom.*with x and y exchanged"),
        (lambda x, y, w, h: [y, x, h, w], "if x and y were exchanged"),
        (lambda x, y, w, h: [x, y, h, w], "width and height were exchanged"),
        (lambda x, y, w, h: [x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT], "shares of the image"),
        (lambda x, y, w, h: [x, HEIGHT - y - h, w, h], "y counted from the bottom"),
        (lambda x, y, w, h: [y, WIDTH - x - w, h, w], "turned 90° clockwise"),
        (lambda x, y, w, h: [3.2 * x, 6.4 * y, 3.2 * w, 6.4 * h], "resized to 640×640"),
        (lambda x, y, w, h: [3.2 * x, 3.2 * y + 160, 3.2 * w, 3.2 * h], "letterboxed to 640"),
        (lambda x, y, w, h: [x / 4, y / 4, w / 4, h / 4], "multiplied by 4"),
    ],
)
def test_boxes_that_fit_under_another_reading_are_refused_with_it(write, written, cause):
    found = scored((image, label, written(*box)) for image, label, box in objects())
    paths = write(objects(), found, IMAGES, CLASSES)
    with pytest.raises(bench.InputError, match=rf"found\.json: .*100% would, .*{cause}.*--as-written"):
        ap(*paths)


def test_as_written_scores_it_all_the_same_and_says_so(write, capsys):
    paths = write(objects(), scored((i, c, [y, x, h, w]) for i, c, (x, y, w, h) in objects()), IMAGES, CLASSES)
    assert ap(*paths, as_written=True) < 0.01
    assert "x and y were exchanged" in capsys.readouterr().err
    with pytest.raises(bench.InputError, match="exchanged"):
        bench.compare(*paths, paths[1])
    with pytest.raises(bench.InputError, match="exchanged"):
        bench.diagnose(*paths)


def test_image_ids_that_are_off_by_one(write):
    found = scored((image - 1, label, box) for image, label, box in objects() if image)
    with pytest.raises(bench.InputError, match="meant the next image"):
        ap(*write(objects(), found, IMAGES, CLASSES))


def test_scores_that_are_upside_down(write, capsys):
    found = [(*row, 0.1) for row in objects()] + [(i, c, [x, 90, 3, 3], 0.9) for i, c, (x, *_) in objects()]
    ap(*write(objects(), found, IMAGES, CLASSES))
    assert "Is a lower score better?" in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 120])
def test_text_with_the_score_second_is_read_so(write, tmp_path, capsys, count):
    truth, _ = write(objects()[:count], [], IMAGES, CLASSES)
    for image, label, (x, y, w, h), score in scored(objects()[:count]):
        with (tmp_path / f"p{image}.txt").open("a") as file:
            print(label, score, (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT, file=file)
    assert bench.score(truth, tmp_path)["aitod"].figures["AP"] == 1
    assert "its columns are class, score, cx, cy, w, h" in capsys.readouterr().err


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (2, 3, 1, 0)], ids=["two exchanged", "all in another order"])
def test_classes_in_another_order(write, order):
    found = scored((image, order[label], box) for image, label, box in objects())
    with pytest.raises(bench.InputError, match=rf"objects of other classes: .*'c{order[0]}' on 'c0'"):
        ap(*write(objects(), found, IMAGES, CLASSES))


@pytest.mark.parametrize(
    ("found", "notice"),
    [
        (
            scored((i, c, [x, 95, 9, 3]) for i, c, (x, *_) in objects()),
            "almost nothing lies on an object: 0 of its 120",
        ),
        (scored((i, c, [x + 900, y, w, h]) for i, c, (x, y, w, h) in objects()), "100% are outside their image"),
        (scored((i, c, [y, x, h, w]) for i, c, (x, y, w, h) in objects()[3:6]), "if x and y were exchanged"),
        (scored((i, 3 - c, box) for i, c, box in objects()[:4]), "objects of other classes"),
        (scored((i, 0, box) for i, _, box in objects()), "every box has the class 'c0'"),
        (scored(objects()) * 2, "repeat another"),
        ([(*row, 1) for row in objects() + objects(1)], "every score is 1"),
    ],
)
def test_a_doubt_that_is_not_certain_is_a_notice(write, capsys, found, notice):
    assert ap(*write(objects(), found, IMAGES, CLASSES)) is not None
    assert notice in capsys.readouterr().err


def test_a_sound_detector_is_never_doubted_nor_a_weak_one_refused(write, capsys):
    @settings(max_examples=20)
    @given(st.integers(0, 10**6), st.sampled_from([0.3, 1, 3, 10, 50]), st.sampled_from([0, 0.3, 1]))
    def check(seed, pixels_off, share_misnamed):
        rng = np.random.default_rng(seed)
        found = [
            (
                image,
                int(rng.integers(4)) if rng.random() < share_misnamed else label,
                np.abs(box + rng.normal(0, pixels_off, 4)).tolist(),
                rng.random(),
            )
            for image, label, box in objects(seed) * 2
        ]
        ap(*write(objects(seed), found, IMAGES, CLASSES))
        assert capsys.readouterr().err == "" or pixels_off > 1

    check()


def test_real_detections_pass_and_their_slips_do_not(real_data, tmp_path, capsys):
    truth, path = real_data / "scoring/truth.json", real_data / "scoring/predictions.json"
    ap(truth, path)
    assert "predictions.json" not in capsys.readouterr().err
    records = json.loads(path.read_text())
    for record in records:
        record["category_id"] = {1: 4, 4: 1}.get(record["category_id"], record["category_id"])
    (tmp_path / "found.json").write_text(json.dumps(records))
    with pytest.raises(bench.InputError, match="'car' on 'pedestrian', 'pedestrian' on 'car'"):
        ap(truth, tmp_path / "found.json")


@pytest.mark.parametrize(
    ("true_box", "found_box"),
    [
        (lambda image: [80, 40, 40, 20], lambda image: [40, 20, 20, 10]),
        (lambda image: [15 * image, 20, 12, 30], lambda image: [15 * image - 4, 26, 21, 17]),
    ],
    ids=["one box in every frame of a fixed camera", "boxes of the wrong shape"],
)
def test_a_weak_model_that_another_reading_fits_by_chance_is_scored(write, capsys, true_box, found_box):
    truths = [(image, 0, true_box(image)) for image in IMAGES]
    found = scored((image, 0, found_box(image)) for image in IMAGES)
    assert ap(*write(truths, found, IMAGES, CLASSES)) == 0
    assert "100% would" in capsys.readouterr().err


def test_a_few_hits_by_chance_do_not_change_how_a_file_is_read(write, tmp_path, capsys):
    truth, _ = write(objects(), [], IMAGES, CLASSES)
    lines = ["image_id,class,score,x,y,w,h"]
    for number, (image, label, (x, y, w, h), score) in enumerate(scored(objects())):
        lines.append(f"{image},{label},{score},{x + w / 2},{y + h / 2 if number < 4 else 95},{w},{h}")
    (tmp_path / "found.csv").write_text("\n".join(lines))
    assert ap(truth, tmp_path / "found.csv") == 0
    assert "the boxes show" not in capsys.readouterr().err
