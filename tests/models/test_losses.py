import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from bench.models import box_losses
from bench.models.box_losses import BoxPair
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Level, by_anchor_ratio
from bench.models.yolo.heads import COCO_ANCHORS, decode_box
from bench.models.yolo.loss import YoloLoss

ANCHORS, STRIDES = torch.tensor(list(COCO_ANCHORS.values()), dtype=torch.float32), (8, 16, 32)
NAMES = ("iou", "giou", "diou", "ciou", "eiou", "siou", "mpdiou")
boxes = st.tuples(*[st.floats(0, 40)] * 2, *[st.floats(0.5, 30)] * 2).map(lambda b: torch.tensor(b, dtype=torch.double))


def criterion(classes=10, box_loss=box_losses.ciou):
    return YoloLoss(STRIDES, classes, box_loss, LossSettings())


def logits(fill=torch.zeros, classes=10, size=640):
    return [fill(1, size // stride, size // stride, 3, 5 + classes).requires_grad_() for stride in STRIDES]


def test_each_loss_against_its_formula():
    # Corners (6, 7, 14, 13) and (9, 6, 15, 16): intersection 30, union 78, enclosing box 9×10, centres (2, 1) apart.
    pair, iou = BoxPair(torch.tensor([10.0, 10, 8, 6]), torch.tensor([12.0, 11, 6, 10]), (20, 30)), 30 / 78
    gamma = 2 - (1 - 2 * math.sin(math.asin(1 / math.sqrt(5)) - math.pi / 4) ** 2)
    distance = 2 - math.exp(-gamma * (2 / 9) ** 2) - math.exp(-gamma * (1 / 10) ** 2)
    shape = (1 - math.exp(-2 / 8)) ** 4 + (1 - math.exp(-4 / 10)) ** 4
    expected = {
        "iou": iou,
        "giou": iou - 12 / 90,
        "diou": iou - 5 / 181,
        "ciou": 0.351548,  # measured on YOLOv5 v7.0
        "eiou": iou - 5 / 181 - 4 / 81 - 16 / 100,
        "siou": iou - (distance + shape) / 2,
        "mpdiou": iou - (10 + 10) / (20**2 + 30**2),
    }
    assert {name: getattr(box_losses, name)(pair).item() for name in NAMES} == pytest.approx(expected, abs=1e-6)


@given(boxes, boxes)
def test_against_torchvision(first, second):
    corners = [ops.box_convert(box[None], "cxcywh", "xyxy") for box in (first, second)]
    references = {
        "giou": ops.generalized_box_iou_loss,
        "diou": ops.distance_box_iou_loss,
        "ciou": ops.complete_box_iou_loss,
    }
    for name, reference in references.items():
        ours = 1 - getattr(box_losses, name)(BoxPair(first, second, (40, 40)))
        assert ours.item() == pytest.approx(reference(*corners).item(), abs=1e-5)


@given(boxes, st.sampled_from(NAMES))
def test_equal_boxes_lose_nothing_and_have_a_gradient(box, name):
    predicted = box.clone().requires_grad_()
    similarity = getattr(box_losses, name)(BoxPair(predicted, box, (40, 40)))
    similarity.backward()
    assert similarity.item() == pytest.approx(1, abs=1e-5)
    assert predicted.grad.isfinite().all()


# Measured on YOLOv5 v7.0: one box at (101, 203) in a 640 px image, with all logits 0.
@pytest.mark.parametrize(
    ("size", "positives", "box", "classes"),
    [((12, 16), [9, 3, 0], 0.082570, 0.086643), ((40, 50), [6, 9, 6], 0.109093, 0.129965), ((2.4, 3), [0, 0, 0], 0, 0)],
)
def test_upstream_loss_terms(size, positives, box, classes):
    targets = torch.tensor([[0.0, 3, 101, 203, *size]])
    levels = [Level(*each, decode_box) for each in zip(STRIDES, ANCHORS, logits(), strict=True)]
    assigned = by_anchor_ratio(levels, targets, LossSettings())
    assert [int(each.weight.sum()) for each in assigned] == positives
    cells = {
        divmod(index // 3, 80)[::-1] for index in levels[0].flat_index(0, assigned[0])[assigned[0].weight].tolist()
    }
    assert cells == ({(12, 25), (13, 25), (12, 24)} if positives[0] else set())
    terms = criterion()(logits(), targets, ANCHORS).terms
    assert [terms[name].item() for name in ("box", "objectness", "class")] == pytest.approx(
        [box, 3.742995, classes], abs=2e-6
    )


def test_padding_changes_nothing():
    outputs, targets = logits(torch.randn, size=128), torch.tensor([[0.0, 3, 51, 70, 12, 16], [0, 1, 3, 3, 6, 6]])
    bare, padded = (criterion()(outputs, each, ANCHORS) for each in (targets, torch.cat([targets, torch.zeros(99, 6)])))
    torch.testing.assert_close(bare.terms, padded.terms)
    torch.testing.assert_close(torch.autograd.grad(bare.total, outputs), torch.autograd.grad(padded.total, outputs))


def test_each_of_3000_boxes_in_one_image_is_trained_on():
    cells = torch.randperm(80 * 80, generator=torch.Generator().manual_seed(0))[:3000]
    targets = torch.zeros(3000, 6)
    targets[:, 2], targets[:, 3], targets[:, 4:] = cells % 80 * 8 + 4, cells // 80 * 8 + 4, 9
    outputs = logits()
    criterion()(outputs, targets, ANCHORS).total.backward()
    assert set(outputs[0].grad[0, :, :, 0, 5].flatten().nonzero().flatten().tolist()) == set(cells.tolist())


@pytest.mark.parametrize("name", NAMES)
def test_no_targets_and_wild_logits_stay_finite(name):
    outputs = logits(lambda *shape: torch.full(shape, -200.0), size=64)
    loss = criterion(box_loss=getattr(box_losses, name))(outputs, torch.zeros(8, 6), ANCHORS)
    assert all(each.isfinite().all() for each in (loss.total, *torch.autograd.grad(loss.total, outputs)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sides", [(0, -30), (-30, 0), (-200, -200)])
def test_a_positive_whose_box_has_shrunk_to_nothing_has_a_finite_gradient(name, sides):
    outputs = logits(size=64)
    for output in outputs:
        output.detach()[..., 2:4] = torch.tensor(sides)
    criterion(box_loss=getattr(box_losses, name))(
        outputs, torch.tensor([[0.0, 1, 30, 30, 20, 20]]), ANCHORS
    ).total.backward()
    assert all(output.grad.isfinite().all() for output in outputs)


def test_one_class_has_no_class_loss():
    assert criterion(1)(logits(classes=1), torch.tensor([[0.0, 0, 101, 203, 12, 16]]), ANCHORS).terms["class"] == 0


def test_a_reduced_network_leaves_the_loss_in_float32():
    outputs, targets = logits(torch.randn), torch.tensor([[0.0, 3, 601.3, 563.7, 5.5, 6.5]])
    reduced = [output.bfloat16() for output in outputs]
    with torch.autocast("cpu", torch.bfloat16):
        mixed = criterion()(reduced, targets, ANCHORS)
    assert mixed.terms == criterion()([output.float() for output in reduced], targets, ANCHORS).terms
