"""The necks, heads, assigners and losses that fill the wider slots, against their formulas."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.models import box_losses
from bench.models.blueprint import Blueprint
from bench.models.box_losses import BoxPair
from bench.models.registry import BUILT_IN
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Level, rfla
from bench.models.yolo.heads import COCO_ANCHORS, DecoupledHead, YoloHead, decode_box
from bench.models.yolo.joins import WeightedSum

SIDE = 64
targets = st.lists(
    st.tuples(st.integers(0, 1), st.just(0), *[st.floats(0.5, SIDE - 0.5)] * 2, *[st.floats(2, 60)] * 2),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize(
    "name", ["yolov5n+bifpn", "yolov5n+bifpn+p2+casa+mffm+sce", "yolov5-rs+bifpn", "yolov3+decoupled-head+nwd+rfla"]
)
def test_each_parameter_gets_a_gradient(name):
    torch.manual_seed(0)
    model = bench.build_model(name, 3, width=0.125, depth=0.33)
    sides = [4, 8, 13, 20, 26, 40, 48, 70, 92, 116, 126]
    boxes = torch.tensor([[n % 4, n % 3, 96 + n, 64, side, side] for n, side in enumerate(sides)]).float()
    model.loss(torch.rand(4, 3, 128, 192), torch.cat([boxes, torch.zeros(5, 6)])).total.backward()
    lacking = [key for key, each in model.named_parameters() if not (each.grad.any() and each.grad.isfinite().all())]
    assert lacking == []


def test_a_weighted_sum_is_normalised_and_drops_a_negative_weight():
    join = WeightedSum([2, 2, 2])
    join.weights.data = torch.tensor([1.0, 3.0, -5.0])
    joined = join(*(torch.full((1, 2, 1, 1), value) for value in (10.0, 20.0, 99.0)))
    torch.testing.assert_close(joined, torch.full((1, 2, 1, 1), 70 / 4.0001))


def test_a_decoupled_head_starts_from_the_same_priors_and_keeps_its_branches_apart():
    plain, decoupled = (kind([256], [8], 4).eval() for kind in (YoloHead, DecoupledHead))
    zeros = [torch.zeros(1, 256, 2, 2)]
    torch.testing.assert_close(decoupled(zeros)[0], plain(zeros)[0], atol=0.13, rtol=0)  # two noises of 1/16
    decoupled([torch.rand(1, 256, 2, 2)])[0][..., 5:].sum().backward()
    branch = decoupled.outputs[0]
    assert branch.classes[-1].weight.grad.any() and not branch.box[-1].weight.grad.any()


@pytest.mark.parametrize("stride", [1, 8])
def test_nwd_is_measured_in_pixels(stride):
    predicted, target = torch.tensor([10.0, 10, 8, 6]), torch.tensor([13.0, 14, 4, 10])
    pair = BoxPair(predicted / stride, target / stride, (9, 9), stride)
    assert box_losses.nwd(pair).item() == pytest.approx(math.exp(-math.sqrt(9 + 16 + 32 / 4) / 12.8))
    assert box_losses.nwd(pair, share=0) == box_losses.ciou(pair)


def rfla_by_loops(boxes):
    """The owner of each prior (image, stride, row, column, anchor), as the method's steps say."""

    def ranked(image, x, y, w, h, scale):
        for stride, anchors in COCO_ANCHORS.items():
            for row in range(SIDE // stride):
                for column in range(SIDE // stride):
                    if not (-0.5 <= x / stride - column < 1.5 and -0.5 <= y / stride - row < 1.5):
                        continue
                    dx, dy = (column + 0.5) * stride - x, (row + 0.5) * stride - y
                    for anchor, (a, b) in enumerate(anchors):
                        ratios = (scale * a / w) ** 2, (scale * b / h) ** 2
                        kl = sum(ratios) + 4 * (dx / w) ** 2 + 4 * (dy / h) ** 2 - math.log(math.prod(ratios)) - 2
                        yield kl / 2, (int(image), stride, row, column, anchor)

    owners = {}
    for scale, top in ((0.9, 1), (1.0, 3)):  # the first stage last, since it wins
        for target, (image, _, *box) in enumerate(boxes):
            owners |= {prior: target for _, prior in sorted(ranked(image, *box, scale))[:top]}
    return owners


@given(targets)
def test_rfla_equals_its_steps_written_as_loops(boxes):
    boxes = torch.tensor(boxes, dtype=torch.double)
    boxes[:, 2:] += torch.tensor([0.0123, 0.0371, 0.0057, 0.0191])  # or round numbers would tie
    levels = [
        Level(stride, torch.tensor(anchors).double(), torch.zeros(2, SIDE // stride, SIDE // stride, 3, 6), decode_box)
        for stride, anchors in COCO_ANCHORS.items()
    ]
    owners = {}
    for level, own in zip(levels, rfla(levels, torch.cat([boxes, torch.zeros(2, 6)]), LossSettings()), strict=True):
        for choice, target in own.weight.nonzero().tolist():
            place = int(own.row[choice, target]), int(own.column[choice, target]), int(own.anchor[choice])
            assert owners.setdefault((int(boxes[target, 0]), level.stride, *place), target) == target
    assert owners == rfla_by_loops(boxes.tolist())


def test_an_option_is_typed_and_is_in_the_key_of_its_own_rows_alone():
    def key(name, **options):
        return Blueprint.named(
            name, BUILT_IN, options={f"nwd.{each}": value for each, value in options.items()}
        ).training_code

    assert key("yolov5n+nwd") == key("yolov5n+nwd", constant="12.8") != key("yolov5n+nwd", constant=8)
    assert key("yolov5n+nwd", constant="8") == key("yolov5n+nwd", constant=8.0)
    assert key("yolov5n") == key("yolov5n", constant=8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nwd.constnt": 8}, "Did you mean 'constant'"),
        ({"nwd.constant": "big"}, "nwd.constant cannot be 'big'"),
        ({"nwd.share": 2}, "<= 1"),
        ({"nwd.constant": "nan"}, "nwd.constant cannot be"),
        ({"nwdd.share": 1}, "Did you mean 'nwd'"),
        ({"rfla.top": 2}, "would have no effect"),
        ({"p2.top": 2}, "Unknown option of p2"),
    ],
)
def test_a_slip_in_an_option_is_named(options, cause):
    with pytest.raises(bench.InputError, match=cause):
        bench.build_model("yolov5n+nwd+p2", 2, 0.03, options=options)
