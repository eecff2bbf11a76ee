from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torchvision.ops import batched_nms

import bench
from bench.boxes import xywh_to_xyxy
from bench.boxes.pairs import IouRule, nms_masks
from bench.data.dataset import Window
from bench.reporting.score_tables import comparison_table, diagnosis_table
from bench.scoring.compare import bootstrap
from bench.scoring.evaluation import Evaluation
from bench.scoring.protocols import VOC

BOX = (0, 0, 10, 10)


def finding(tables, images, *found_in):
    """One object an image, and for each list of images a detector that finds just theirs. Its AP is its recall."""
    inputs = [
        tables([(n, 0, BOX) for n in range(images)], [(n, 0, BOX, 0.9) for n in own], images, 1) for own in found_in
    ]
    return inputs[0][0], *(Evaluation(VOC, *each) for each in inputs)


def named(truth, name):
    return replace(truth, images=tuple(replace(image, name=name(n)) for n, image in enumerate(truth.images)))


def test_the_interval_is_that_of_a_paired_difference_of_shares(tables):
    # Of 400 images, both find 200, only the first 20, and only the second 60.
    truth, first, second = finding(tables, 400, range(220), range(20, 280))
    figure = bootstrap(named(truth, lambda n: f"flight{n}_0"), first, second, 4000, 0).figures["AP50"]
    margin = 1.96 * np.sqrt((0.2 - 0.1**2) / 400)
    assert figure == pytest.approx((0.55, 0.65, 0.1, 0.1 - margin, 0.1 + margin), abs=0.003)


@pytest.mark.parametrize(
    "name",
    [lambda n: f"flight{n // 20}_{n % 20}", lambda n: f"{n // 20:07}_{n:05}_d_{n:07}", str],
    ids=["numbered frames", "VisDrone", "one long video"],
)
def test_frames_of_one_sequence_are_drawn_together(tables, name):
    # The second finds all 20 frames in 12 of the 30 sequences, and the first those in 9 others.
    truth, first, second = finding(tables, 600, range(180), range(180, 420))
    comparison = bootstrap(named(truth, name), first, second, 2000, 0)
    reference = stats.ttest_1samp([-1] * 9 + [1] * 12 + [0] * 9, 0).confidence_interval()
    assert comparison.scenes == 30
    assert comparison.figures["AP50"][3:] == pytest.approx(tuple(reference), abs=1 / 30)  # resamples move in such steps


def test_tiles_of_one_scene_are_drawn_together(tables):
    truth, first, second = finding(tables, 400, range(0), range(200))
    scenes = [truth.images[index // 100] for index in range(400)]
    tiles = tuple(replace(scene, name=str(index), window=Window(scene, index, 0)) for index, scene in enumerate(scenes))
    together = bootstrap(replace(truth, images=tiles), first, second, 500, 0)
    assert together.scenes == 4 and together.figures["AP50"].low < 0


def test_a_file_against_itself_and_a_class_in_one_image(write, tmp_path):
    truths = [(n, 1, BOX) for n in range(40)] + [(0, 2, BOX)]
    truth, path = write(truths, [(*row, 0.9) for row in truths[::2]], range(40))
    comparison = bench.compare(truth, path, path, resamples=500)
    assert comparison.figures["AP"][2:] == (0, 0, 0)
    assert comparison.class_ap50["c2"].low is None
    assert set(comparison.figures) == {"AP", "AP50", "AP75", "APt"}
    assert "too few scenes" in str(comparison_table(comparison, "a", "b"))


def test_each_kind_of_error(write, tmp_path):
    truths = [(1, 1, [0, 0, 10, 10]), (1, 1, [30, 0, 6, 6]), (1, 2, [60, 0, 20, 20]), (2, 1, [0, 0, 40, 40])]
    found = [
        (1, 1, [0, 0, 10, 10], 0.9),
        (1, 1, [1, 0, 10, 10], 0.8),  # a duplicate
        (1, 1, [33, 0, 6, 6], 0.7),  # mislocated, at IoU 1/3
        (1, 1, [60, 0, 20, 20], 0.6),  # confused
        (3, 2, [0, 0, 50, 50], 0.5),  # background
        (2, 1, [0, 0, 40, 40], 0.1),  # right, and below the confidence
    ]
    diagnosis = bench.diagnose(*write(truths, found), confidence=0.5)
    counts = diagnosis.to_json()["counts"]
    assert {(c, s, k): n for c in counts for s in counts[c] for k, n in counts[c][s].items() if n} == {
        **{("c1", "8-16 px", "found"): 1, ("c1", "8-16 px", "duplicate"): 1},
        **{("c1", "0-8 px", "missed"): 1, ("c1", "0-8 px", "mislocated"): 1, ("c1", "over 32 px", "missed"): 1},
        **{("c1", "16-32 px", "confused"): 1, ("c2", "16-32 px", "missed"): 1, ("c2", "over 32 px", "background"): 1},
    }
    assert diagnosis.confusion.tolist() == [[1, 0, 2], [1, 0, 0], [2, 1, 0]]
    assert diagnosis.precision["c1"][[0, 33, 34, 66, 67]].tolist() == [1, 1, 0.4, 0.4, 0]
    assert [diagnosis.matching_sweep[iou]["0-8 px"] for iou in (0.3, 0.35)] == [1, 0]
    assert [diagnosis.nms_sweep[iou]["detections"] for iou in (0.8, 0.9)] == [5, 6]
    assert diagnosis.nms_sweep[0.8]["AP50"] == pytest.approx((34 + 33 * 0.5) / 101 / 2)

    assert "Mislocated" in str(diagnosis_table(diagnosis))
    paths = bench.plot_diagnosis(replace(diagnosis, classes=("$<b>^_%", "c2")), workspace=tmp_path)
    assert len(paths) == 8 and all(path.stat().st_size > 5000 for path in paths)


@pytest.mark.parametrize(("times", "plus"), [(1, 0), (100, 0), (5, -6)], ids=["shares", "percent", "logits"])
def test_the_default_confidence_keeps_the_hits_and_drops_the_noise(write, times, plus):
    truths = [(1, 1, [20 * n, 0, 10, 10]) for n in range(10)]
    found = [(*row, 0.9 - n / 50) for n, row in enumerate(truths)] + [(2, 1, BOX, 0.3 - n / 200) for n in range(50)]
    found = [(*row[:3], row[3] * times + plus) for row in found]
    assert bench.diagnose(*write(truths, found)).counts.sum(axis=(0, 1)).tolist() == [10, 0, 0, 0, 0, 0]


@given(st.integers(0, 1000))
def test_nms_agrees_with_torchvision(seed):
    rng = np.random.default_rng(seed)
    xywh, group, thresholds = rng.uniform(1, 30, (80, 4)), rng.integers(3, size=80), np.array([0.1, 0.3, 0.6])
    corners, scores = torch.tensor(xywh_to_xyxy(xywh)), -torch.arange(80.0).double()
    for threshold, stays in zip(thresholds, nms_masks(xywh, group, thresholds, IouRule()), strict=True):
        assert np.flatnonzero(stays).tolist() == batched_nms(corners, scores, torch.tensor(group), threshold).tolist()


def test_a_class_in_few_of_many_scenes_has_the_interval_of_few(tables):
    # The second finds 2, 5, 6 and 9 of the ten objects of class 1 that each of four scenes has.
    rare = [(scene, 1, (20 * place, 20, 10, 10)) for scene in range(4) for place in range(10)]
    common = [(scene, 0, BOX) for scene in range(60)]
    hits = [row for scene, count in enumerate((2, 5, 6, 9)) for row in rare[10 * scene : 10 * scene + count]]
    inputs = [tables(common + rare, [(*row, 0.9) for row in own], 60, 2) for own in (common, common + hits)]
    truth = named(inputs[0][0], lambda n: f"flight{n}_0")
    found = bootstrap(truth, *(Evaluation(VOC, *each) for each in inputs), 500, 0).class_ap50[truth.classes[1]]
    reference = stats.ttest_1samp([0.2, 0.5, 0.6, 0.9], 0).confidence_interval()
    assert found.low <= reference.low and found.high >= min(1, reference.high)
