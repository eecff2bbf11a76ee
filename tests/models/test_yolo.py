import pytest
import torch
from torch import nn

import bench
from bench.models.blocks import Conv, fuse
from bench.models.blueprint import Blueprint
from bench.models.cost import measure
from bench.models.yolo_design import YOLOV5N, Change, Stage
from bench.papers.library import Library
from bench.training.optimiser import parameter_groups


# Measured on YOLOv5 at tag v7.0.
@pytest.mark.parametrize(
    ("name", "classes", "params", "fused", "gflops"),
    [
        ("yolov5n", 80, 1_872_157, 1_867_405, 4.47),
        ("yolov5s", 80, 7_235_389, 7_225_885, 16.44),
        ("yolov5s", 1, 7_022_326, 7_012_822, 15.76),
        ("yolov5m", 80, 21_190_557, 21_172_173, 48.88),
        ("yolov5m", 1, 20_871_318, 20_852_934, 47.86),
        ("yolov5s-p2", 1, 7_166_216, 7_156_008, 18.49),
        ("yolov5m-p2", 1, 21_285_672, 21_266_040, 55.15),
    ],
)
def test_upstream_counts(name, classes, params, fused, gflops):
    cost = bench.cost(name, classes)
    assert (cost.params, cost.params_fused, round(cost.gflops, 2)) == (params, fused, gflops)


def test_upstream_optimiser_groups_and_biases():
    model = bench.build_model("yolov5s", 10)
    assert [len(group) for group in parameter_groups(model)] == [60, 57, 60]
    for conv, objectness in zip(model.head.outputs, (-6.6846, -5.2983, -3.9120), strict=True):
        prior = torch.tensor([0, 0, 0, 0, objectness] + [-2.7081] * 10)
        assert (conv.bias.view(3, 15) - prior).abs().max() <= conv.in_channels**-0.5 + 1e-4


def test_decoding():
    head = bench.build_model("yolov5n", 2).head
    outputs = [torch.zeros(1, 64 // stride, 96 // stride, 3, 7) for stride in head.strides]
    outputs[1][0, 1, 2, 0] = torch.tensor([0.75, 0.25, 0.75, 0.5, 0.8, 0.5, 0.25]).logit()
    boxes, scores = head.predict(outputs)
    at = scores[0, :, 0].argmax()
    # Stride 16, column 2, row 1, anchor 30×61: centre (48, 16), size 67.5×61.
    assert boxes[0, at].tolist() == pytest.approx([14.25, -14.5, 81.75, 46.5], abs=1e-4)
    assert scores[0, at].tolist() == pytest.approx([0.4, 0.2])


def test_fusing_keeps_the_outputs():
    model, images = bench.build_model("fmcm-yolo", 2, 0.1, 0.1), torch.rand(2, 3, 64, 64)
    model(images)
    before = model.eval()(images)
    fuse(model)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
    torch.testing.assert_close(model(images), before)


def test_strides_need_not_double():
    changes = {"flat top": Change(stage5=Stage(1024, 3, stride=1)), "heads": Change(levels=(2, 3, 4))}
    model = Blueprint("", YOLOV5N.with_changes(changes), changes, {}).build(classes=1)
    assert [tuple(output.shape[1:3]) for output in model(torch.rand(1, 3, 64, 96))] == [(16, 24), (8, 12), (4, 6)]


def test_names_compose_in_any_order():
    registry = Library.installed().registry
    assert registry.spell_out("fmcm-yolo") == registry.spell_out("yolov5m-p2+mpdiou+casa+fmcm-yolo.mffm")
    assert registry.spell_out("fmcm-yolo:B") == "yolov5m+p2"


@pytest.mark.parametrize(
    ("name", "message"),
    [("yolo5s", "Did you mean 'yolov5s'"), ("yolov5s+p3", "Unknown change"), ("fmcm-yolo+giou", "both fill the slot")],
)
def test_bad_names(name, message):
    with pytest.raises(bench.InputError, match=message):
        bench.build_model(name)


def test_cost_of_one_convolution():
    cost = measure(nn.Conv2d(3, 16, 3, padding=1, bias=False), 32)
    assert (cost.macs, cost.flops, cost.size) == (442_368, 884_736, 32)


def test_a_product_by_einsum_is_counted():
    class Multiplies(Conv):
        def forward(self, x):
            return torch.einsum("bcyx,yjc->byxj", x, x.new_ones(4, 5, 3))

    assert measure(Multiplies(3, 8), 4).macs == 3 * 4 * 4 * 5


def test_attention_is_counted_and_the_rest_is_listed():
    class Attends(Conv):
        def forward(self, x):
            x = self.conv(x).flatten(2).transpose(1, 2).unsqueeze(1)
            return nn.functional.scaled_dot_product_attention(x, x, x).tanh()

    cost = measure(Attends(3, 8), 4)
    assert cost.macs == 16 * 3 * 8 + 2 * 16 * 16 * 8
    assert cost.uncounted == {"tanh": 1}
