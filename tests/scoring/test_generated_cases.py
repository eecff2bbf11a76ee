"""The protocols against pycocotools, and against slow scorers that follow each toolkit's description step by step."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from bench.scoring.evaluation import Evaluation
from bench.scoring.gaps import explain
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import PROTOCOLS, Cap
from bench.scoring.reference import by_pycocotools

THRESHOLDS = np.linspace(0.5, 0.95, 10)


@st.composite
def cases(draw, corners=(0, 1, 2, 4, 16), sides=(0, 4, 6, 8, 10, 12), tied_scores=True):
    """Few distinct values, so that ties come up often. The last image and class may be empty on either side."""
    corner, side = st.sampled_from(corners), st.sampled_from(sides)
    box = st.tuples(st.sampled_from([0, 0, 0, 1, 2]), st.sampled_from([0, 0, 1]), st.tuples(corner, corner, side, side))
    truths = draw(st.lists(box, min_size=1, max_size=20))
    found = draw(st.lists(box | st.sampled_from(truths), min_size=1, max_size=40))
    tied = st.lists(st.sampled_from([0.2, 0.5, 0.9]), min_size=len(found), max_size=len(found))
    scores = draw(tied if tied_scores else st.permutations(np.linspace(0.1, 0.9, len(found)).tolist()))
    flags = draw(st.lists(st.sampled_from([0, 0, 0, 1]), min_size=len(truths), max_size=len(truths)))
    return truths, [(*each, score) for each, score in zip(found, scores, strict=True)], flags


@settings(max_examples=200)
@given(cases(sides=(0, 8, 10, 30, 32, 34, 96, 100)))
def test_coco_agrees_with_pycocotools(tables, case):
    truths, found, crowd = case
    index = COCO()
    index.dataset = {
        "images": [{"id": image} for image in range(4)],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": flag}
            for n, ((image, label, box), flag) in enumerate(zip(truths, crowd, strict=True), start=1)
        ],
    }
    index.dataset = json.loads(json.dumps(index.dataset))  # it takes no tuples
    index.createIndex()
    results = [{"image_id": i, "category_id": c, "bbox": list(box), "score": score} for i, c, box, score in found]
    reference = COCOeval(index, index.loadRes(results), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    ours = scores_of(PROTOCOLS["coco"], *tables(truths, found, 4, 3, crowd=crowd)).figures
    np.testing.assert_allclose([-1 if value is None else value for value in ours.values()], reference.stats, atol=1e-9)


@given(cases(sides=(0, 7, 8, 16, 17, 32, 34)), st.booleans())
def test_aitod_agrees_with_pycocotools(tables, case, is_empty):
    truths, found, crowd = case
    inputs = PROTOCOLS["aitod"], *tables(truths, [] if is_empty else found, 4, 3, crowd=crowd)
    assert scores_of(*inputs).figures == pytest.approx(by_pycocotools(*inputs), abs=1e-9)


def iou(one, other, pixel=0, of_first=False):
    sides = (min(one[n] + one[n + 2], other[n] + other[n + 2]) - max(one[n], other[n]) + pixel for n in (0, 1))
    shared = np.prod([max(side, 0) for side in sides])
    first, second = ((box[2] + pixel) * (box[3] + pixel) for box in (one, other))
    return shared and shared / (first if of_first else first + second - shared)


def curve(hits, truths):
    return np.cumsum(hits) / max(truths, 1), np.cumsum(hits) / np.arange(1, len(hits) + 1)


def all_point(recall, precision):
    return sum(rise * precision[rank:].max() for rank, rise in enumerate(np.diff(recall, prepend=0)))


def of_class(rows, label):
    return [row for row in rows if row[1] == label]


def by_confidence(found):
    return sorted(found, key=lambda row: -row[3])


@pytest.mark.parametrize("name", ["voc", "dota", "dota-v1.5"])
@given(case=cases(tied_scores=False))
def test_voc_and_dota_follow_their_scripts(tables, name, case):
    truths, found, difficult = case
    marked = [(*row, flag and name != "dota-v1.5") for row, flag in zip(truths, difficult, strict=True)]
    aps = []
    for label in range(3):
        own, taken, hits = of_class(marked, label), set(), []
        for image, _, box, _ in by_confidence(of_class(found, label)):
            overlaps = [iou(box, row[2], pixel=1) * (row[0] == image) for row in own] or [0]
            best = int(np.argmax(overlaps))
            if overlaps[best] <= 0.5:
                hits.append(0)
            elif not own[best][3]:
                hits.append(best not in taken)
                taken.add(best)
        recall, precision = curve(hits, sum(not row[3] for row in own))
        eleven = np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)])
        aps.append(all_point(recall, precision) if name == "voc" else eleven)
    ours = scores_of(PROTOCOLS[name], *tables(truths, found, classes=3, difficult=difficult)).figures["AP50"]
    assert (ours or 0) == pytest.approx(np.mean(aps))


def outside_regions(rows, regions):
    """Pixel by pixel, counted from 1, in images of 40 × 30."""
    kept = []
    for row in rows:
        painted = np.zeros((200, 200), dtype=bool)
        for x, y, w, h in ([max(1, int(value + 0.5)) for value in box] for image, box in regions if image == row[0]):
            painted[y : min(y + h, 30) + 1, x : min(x + w, 40) + 1] = True
        x, y, w, h = (max(1, int(value + 0.5)) for value in row[2])
        kept += [row] * (painted[y + 1 : y + h + 1, x + 1 : x + w + 1].sum() / (w * h) < 0.5).item()
    return kept


def visdrone_hits(own, found, threshold):
    own, taken, hits = sorted(own, key=lambda row: row[3]), set(), []
    for image, _, box, _ in by_confidence(found):
        best, least = None, threshold
        for index, (own_image, _, own_box, is_crowd) in enumerate(own):
            if own_image != image or index in taken or (is_crowd and best is not None and not own[best][3]):
                continue
            if (overlap := iou(box, own_box, of_first=is_crowd)) >= least:
                best, least = index, overlap
        if best is None or not own[best][3]:
            hits.append(best is not None)
            taken.add(best)
    return hits


region = st.tuples(st.integers(0, 1), st.tuples(*[st.sampled_from([0, 2.5, 5, 8, 28])] * 4))


@settings(max_examples=100)
@given(cases(corners=(0, 1, 2.5, 4, 26), tied_scores=False), st.lists(region, max_size=4))
def test_visdrone_follows_its_toolkit(tables, case, regions):
    truths, found, crowd = case
    kept = outside_regions([(*row, flag) for row, flag in zip(truths, crowd, strict=True)], regions)
    aps, recalls = [], []
    for label in range(2):
        own = of_class(kept, label)
        for cap, listed in ((10, aps), (1, recalls)):
            rows = [
                row for image in range(3) for row in [r for r in outside_regions(found, regions) if r[0] == image][:cap]
            ]
            curves = [curve(visdrone_hits(own, of_class(rows, label), level), len(own)) for level in THRESHOLDS]
            value = np.mean([all_point(*each) if listed is aps else each[0].max(initial=0) for each in curves])
            listed += [value] * len({row[0] for row in own})
    protocol = replace(PROTOCOLS["visdrone"], cap=Cap(10, in_file_order=True), metrics=("AP", "AR1"))
    ours = scores_of(protocol, *tables(truths, found, regions=regions, crowd=crowd)).figures
    assert ours == pytest.approx({"AP": np.mean(aps), "AR1": np.mean(recalls)} if aps else {"AP": None, "AR1": None})


@pytest.mark.parametrize("name", ["yolov5", "ultralytics"])
@given(hits=st.lists(st.booleans(), min_size=1, max_size=40), missed=st.integers(1, 10) | st.just(0))
def test_yolo_curves_are_interpolated_through_every_point(tables, name, hits, missed):
    truths = [(0, 0, (20 * n, 0, 9, 9)) for n in range(max(1, sum(hits) + missed))]
    found = [(0, 0, (20 * sum(hits[:n]), 0 if hit else 50, 9, 9), 1 - n / 50) for n, hit in enumerate(hits)]
    recall, precision = curve(hits, len(truths))
    end = [1] if name == "yolov5" else [recall[-1], 1]
    envelope = np.maximum.accumulate(np.r_[1, precision, [0] * len(end)][::-1])[::-1]
    levels = np.linspace(0, 1, 101)
    expected = np.trapezoid(np.interp(levels, np.r_[0, recall, end], envelope), levels)
    assert scores_of(PROTOCOLS[name], *tables(truths, found)).figures["AP50"] == pytest.approx(expected)


@pytest.mark.parametrize("name", list(PROTOCOLS))
@settings(max_examples=25)
@given(case=cases(tied_scores=False), times=st.lists(st.integers(0, 3), min_size=3, max_size=3))
def test_weighting_an_image_is_the_same_as_repeating_it(tables, name, case, times):
    truths, found, flags = case
    copies = list(enumerate(np.repeat(range(3), times)))
    flagged = [(*row, flag) for row, flag in zip(truths, flags, strict=True)]
    flagged, repeated = (
        [(new, *row[1:]) for new, old in copies for row in rows if row[0] == old] for rows in (flagged, found)
    )
    weighted = Evaluation(PROTOCOLS[name], *tables(truths, found, crowd=flags)).measure(np.array([times], np.int32))
    plain = Evaluation(PROTOCOLS[name], *tables(flagged, repeated, 9, crowd=[row[3] for row in flagged])).measure()
    np.testing.assert_allclose(weighted.mean(weighted.ap), plain.mean(plain.ap), atol=1e-12)


@settings(max_examples=15)
@given(cases(), st.lists(region, max_size=2))
def test_the_steps_between_protocols_add_up_to_their_gap(tables, case, regions):
    truths, found, flags = case
    truths, flags = [*truths, (2, 0, (0, 0, 5, 5))], [*flags, 0]
    inputs = tables(truths, found, regions=regions, crowd=flags, difficult=[*flags[-2::-1], 0])
    ap50 = {name: scores_of(each, *inputs).figures["AP50"] for name, each in PROTOCOLS.items()}
    for name, steps in explain(PROTOCOLS["aitod"], list(PROTOCOLS.values()), *inputs).items():
        assert ap50["aitod"] + sum(step.change for step in steps) == pytest.approx(ap50[name])
