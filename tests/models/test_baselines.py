"""SSD, YOLOv3, Faster R-CNN and the older YOLOv5, against published counts and torchvision."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import models, ops
from torchvision.models.detection._utils import BoxCoder, SSDMatcher

import bench
from bench.models import ssd_loss
from bench.models.nms import pairwise_diou, suppress
from bench.models.settings import PredictionSettings


def parameters(model):
    return sum(each.numel() for each in model.parameters())


@pytest.mark.parametrize(
    ("classes", "params", "fused", "gflops"), [(80, 21_375_645, 21_356_877, 51.24), (1, 21_056_406, 21_037_638, 50.22)]
)
def test_the_counts_of_yolov5_v5(classes, params, fused, gflops):
    cost = bench.cost("yolov5m-v5.0", classes)
    assert (cost.params, cost.params_fused, round(cost.gflops, 2)) == (params, fused, gflops)


def test_the_counts_of_the_other_families():
    with torch.device("meta"):
        theirs = {"weights": None, "weights_backbone": None}
        assert parameters(bench.build_model("ssd", 90)) == parameters(models.detection.ssd300_vgg16(**theirs))
        assert parameters(bench.build_model("faster-rcnn", 90)) == parameters(
            models.detection.fasterrcnn_resnet50_fpn(**theirs)
        )
        assert (
            parameters(bench.build_model("yolov3", 80)) == 61_949_149
        )  # as benchmarks/checkpoints.py finds the package's


def test_ssd300_has_its_8732_boxes_but_for_the_last_maps():
    with torch.device("meta"):
        outputs = bench.build_model("ssd", 20, size=304)(torch.zeros(1, 3, 304, 304))
    assert [tuple(each.shape[1:4]) for each in outputs] == [
        (38, 38, 4),
        (19, 19, 6),
        (10, 10, 6),
        (5, 5, 6),
        (3, 3, 4),
        (2, 2, 4),
    ]
    sides = [side for shape in ssd_loss.box_shapes(1, 300)[:4] for side in shape]
    assert sides == pytest.approx([60, 60, 82.158, 82.158, 84.853, 42.426, 42.426, 84.853], abs=1e-3)


@given(st.integers(0, 1000), st.sampled_from([3, 256]))
def test_ssds_loss_agrees_with_torchvisions(seed, at_once):
    """On boxes large enough to have one best default box, since equals are ours to order."""
    generator = torch.Generator().manual_seed(seed)
    defaults = torch.rand(300, 4, generator=generator) * torch.tensor([150, 150, 30, 30]) + 20
    boxes = defaults[:7] + torch.randn(7, 4, generator=generator) * 0.5
    targets = torch.cat([torch.tensor([[0, 0], [0, 1], [0, 1], [1, 0], [1, 1], [1, 0], [1, 1.0]]), boxes], dim=1)
    outputs = torch.randn(2, 300, 7, generator=generator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssd_loss, "TARGETS_AT_ONCE", at_once)
        ours = ssd_loss.SsdLoss(ssd_loss.mined_cross_entropy)(
            outputs, defaults, torch.cat([targets, torch.zeros(3, 6)])
        )

    peer = object.__new__(models.detection.ssd.SSD)
    vars(peer).update(box_coder=BoxCoder((10, 10, 5, 5)), neg_to_pos_ratio=3)
    own = [targets[targets[:, 0] == image] for image in range(2)]
    truths = [{"boxes": ssd_loss.corners(rows[:, 2:]), "labels": rows[:, 1].long() + 1} for rows in own]
    anchors = ssd_loss.corners(defaults)
    matched = [SSDMatcher(0.5)(ops.box_iou(each["boxes"], anchors)) for each in truths]
    heads = {"bbox_regression": outputs[..., :4], "cls_logits": outputs[..., 4:]}
    theirs = peer.compute_loss(truths, heads, [anchors] * 2, matched)
    torch.testing.assert_close(
        (ours.terms["box"], ours.terms["class"]), (theirs["bbox_regression"], theirs["classification"])
    )
    torch.testing.assert_close(ssd_loss.decode(ssd_loss.encode(boxes, defaults[:7]), defaults[:7]), boxes)


def test_a_tiny_object_takes_the_nearest_of_the_boxes_that_hold_it():
    defaults = torch.tensor([[x, 20, 30, 30] for x in (12.0, 20, 28)])
    assert ssd_loss.assign(torch.tensor([[0, 0, 22, 20, 4, 4.0]]), defaults, 1).tolist() == [[-1, 0, -1]]


def test_ssds_step_reads_no_value_on_the_host():
    with torch.device("meta"):
        model = bench.build_model("msfe-cnn", 3, width=0.125, size=64)
        model.loss(torch.zeros(2, 3, 64, 64), torch.zeros(512, 6)).total.backward()
    assert model.heads[0].weight.grad.is_meta


def test_diou_nms_spares_a_box_whose_centre_lies_apart():
    boxes, scores = torch.tensor([[[0, 0, 10, 10], [2.4, 0, 12.4, 10]]]), torch.tensor([[[0.9], [0.8]]])
    torch.testing.assert_close(pairwise_diou(boxes, boxes)[0], ops.distance_box_iou(boxes[0], boxes[0]))
    # Their IoU is 0.613, and their DIoU 0.590.
    assert suppress(boxes, scores, PredictionSettings()).shape[1] == 1
    assert suppress(boxes, scores, PredictionSettings(), pairwise_diou).shape[1] == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ssd+p2", "'p2' does not fit this model"),
        ("yolov3+sce", "'uav-sce.sce' does not fit this model"),
        ("yolov5s+cbam+cbam-p", "both fill the slot 'lateral'"),
    ],
)
def test_a_change_that_would_do_nothing_is_refused(name, cause):
    with pytest.raises(bench.InputError, match=cause):
        bench.build_model(name)


def test_changes_from_different_papers_compose():
    model = bench.build_model("yolov5m-v5.0+stride16+c3bt+weighted-upsampling+sce+casa+mciaffe", 2, 0.125, 0.33)
    assert [each.shape[1:3] for each in model(torch.rand(2, 3, 64, 96))] == [(8, 12), (4, 6), (4, 6)]


def test_latency_says_what_it_timed():
    timed = bench.latency("yolov5n", size=64, batch=2, precision="full", nms=True, device="cpu")
    assert timed.quartiles_ms[0] <= timed.median_ms <= timed.quartiles_ms[1]
    assert timed.fps == pytest.approx(2000 / timed.median_ms)
    assert (timed.batch, timed.precision, timed.nms) == (2, "float32", True) and timed.rounds >= 10
