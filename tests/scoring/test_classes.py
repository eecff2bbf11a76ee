"""Classes without truths, classes that the user ignores, and thousands of classes."""

import json
import tracemalloc
from dataclasses import replace

import msgspec
import pytest
import torch

import bench
from bench.data.dataset import IGNORED_CLASS, Boxes
from bench.reporting.score_tables import diagnosis_table, scores_table
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import COCO, PROTOCOLS
from bench.scoring.reference import by_pycocotools
from bench.studies.measuring import Scorer
from bench.studies.values import MEAN_OVER_ALL_CLASSES, STAND_INS

BOX = (2, 2, 10, 10)


def test_a_class_without_truths_is_named_just_where_it_lowers_the_mean(write):
    scores = bench.score(*write([(1, 1, BOX)], [(1, 1, BOX, 0.9)]), "all")
    lowered = {name for name, each in scores.items() if each.figures["AP50"] == pytest.approx(0.5)}
    assert lowered == {name for name, each in scores.items() if each.classes_at_zero == ["c2"]} == {"dota", "voc"}
    assert "Under dota and voc, a class with no ground truth to find scores 0 and lowers the mean: c2." in (
        scores_table(scores).notes
    )


def test_what_tables_know_of_the_protocols_is_true():
    assert set(MEAN_OVER_ALL_CLASSES) == {name for name, each in PROTOCOLS.items() if each.mean == "all classes"}
    assert all(figure in PROTOCOLS[name].metrics for figure, name in STAND_INS.items())


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_detection_on_an_ignored_class_is_no_false_alarm(tables, name):
    other = (20, 10, 10, 10)
    truth, found = tables([(0, 0, BOX)], [(0, 0, other, 0.9), (0, 0, BOX, 0.8)], classes=1)
    ignoring = replace(truth, ignored=Boxes.of([0], [IGNORED_CLASS], other))
    assert scores_of(PROTOCOLS[name], truth, found).figures["AP50"] < 0.6
    assert scores_of(PROTOCOLS[name], ignoring, found).figures["AP50"] > 0.99
    assert by_pycocotools(COCO, ignoring, found)["AP50"] == pytest.approx(1)


def test_results_grow_with_the_boxes_and_not_with_the_classes(write, tables):
    truths = [(n % 3, 4990 + n % 5, (n, 0, 5, 5)) for n in range(30)]
    found = [(*row, 0.9) for row in truths] + [(0, label, BOX, 0.95) for label in range(0, 4990, 50)]
    paths = write(truths, found, range(3), range(5000))
    scorer, detections = (
        Scorer(tables(truths, found, classes=5000)[0], "coco", torch.device("cpu")),
        tables([], found)[1],
    )
    scorer.of_detections(detections)  # loads the compiled matcher

    tracemalloc.start()
    entry = scorer.of_detections(detections)
    diagnosis = bench.diagnose(*paths, confidence=0.5)
    sizes = (
        len(json.dumps(msgspec.to_builtins(entry, enc_hook=float))),
        len(json.dumps(diagnosis.to_json())),
        len(str(diagnosis_table(diagnosis))),
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20 and max(sizes) < 200_000  # the whole matrix takes 200 MB, and 75 MB as JSON
    assert sum(count for *_, count in entry.confusion) == 130 and entry.scores["coco"]["AP"] == 1
    assert entry.scores["voc"]["AP50"] == pytest.approx(5 / 5000)
