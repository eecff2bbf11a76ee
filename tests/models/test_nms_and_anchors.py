import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import nms

import bench
from bench.models.nms import candidates, in_blocks, pairwise_iou, suppress
from bench.models.settings import PredictionSettings
from bench.models.yolo import anchors


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 3), st.sampled_from([5, 70, 999]), st.floats(0, 1))
def test_nms_agrees_with_torchvision(seed, count, classes, limit, confidence):
    rng = torch.Generator().manual_seed(seed)
    corner = torch.rand(3, count, 2, generator=rng) * 30
    boxes = torch.cat([corner, corner + 5 + torch.rand(3, count, 2, generator=rng) * 10], dim=2)
    scores = (1 + torch.randperm(3 * count * classes, generator=rng).view(3, count, classes)) / (3 * count * classes)
    found = suppress(boxes, scores, PredictionSettings(confidence, 0.4, limit))
    blockwise = in_blocks(
        candidates(boxes, scores, confidence), PredictionSettings(confidence, 0.4, limit), pairwise_iou
    )
    assert torch.equal(found, blockwise)  # a GPU's way
    for rows, image_boxes, image_scores in zip(found, boxes, scores, strict=True):
        expected = [
            [*image_boxes[index].tolist(), column[index].item(), label]
            for label, column in enumerate(image_scores.T)
            for index in nms(image_boxes, column, 0.4)
            if column[index] > confidence
        ]
        assert rows[rows[:, 4] > 0].tolist() == sorted(expected, key=lambda row: -row[4])[:limit]


def test_a_long_chain_of_overlaps_keeps_every_other_box():
    left = torch.arange(300.0) * 2
    boxes = torch.stack([left, 0 * left, left + 10, 0 * left + 10], dim=1)
    found = suppress(boxes[None], torch.linspace(0.9, 0.1, 300)[None, :, None], PredictionSettings())
    assert found[0, :, 0].tolist() == left[::2].tolist()
    ranked = candidates(boxes[None], torch.linspace(0.9, 0.1, 300)[None, :, None], 0)
    assert torch.equal(in_blocks(ranked, PredictionSettings(), pairwise_iou), found)


def fitted(name, sizes):
    model = bench.build_model(name, 1, 0.03, 0.1)
    model.fit_anchors(np.array(sizes, float), np.arange(len(sizes)), np.random.default_rng(0))
    return model.head.anchors.view(-1, 2).numpy()


def test_best_fit_is_the_worst_ratio_at_the_best_anchor():
    assert anchors.best_fit(np.array([[5.0, 20]]), np.array([[10.0, 13], [4, 60]])) == pytest.approx([0.5])


def test_default_anchors_stay_where_they_reach_the_boxes():
    assert fitted("yolov5n", [(12, 12)] * 50)[[0, -1]].tolist() == [[10, 13], [373, 326]]


def test_tiny_boxes_get_new_anchors():
    sizes = np.random.default_rng(1).uniform(2, 4, (300, 2))
    found = fitted("yolov5n", sizes)
    assert anchors.best_fit(sizes, found).mean() > 0.85
    assert (np.diff(found.prod(axis=1)) >= 0).all()


def test_four_heads_are_always_fitted_even_to_one_size():
    assert fitted("yolov5n-p2", [(12, 7)] * 5) == pytest.approx(np.tile([12, 7], (12, 1)))
