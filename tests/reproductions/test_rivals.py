"""FFCA-YOLO and TPH-YOLOv5, against counts that were worked out from their authors' model files."""

import math

import numpy as np
import pytest
import torch
from scipy.special import expit as sigmoid
from scipy.special import softmax

import bench
from bench.models.box_losses import BoxPair, ciou
from bench.models.cost import measure
from bench.papers.library import Library
from reproductions.ffca_yolo import blocks as ffca
from reproductions.ffca_yolo.model import ciou_and_nwd
from reproductions.tph_yolov5.blocks import SwinPair
from tests.reproductions.layers import cbs, check, convolve, normalised


def parameters(*modules):
    return sum(each.numel() for module in modules for each in module.parameters())


@pytest.mark.parametrize(
    ("name", "expansion", "unfused", "fused", "gflops"),
    [
        ("ffca-yolo", None, 7_133_184, 7_121_190, 50.87),
        ("l-ffca-yolo", None, 5_053_536, 5_041_542, 36.76),
        ("l-ffca-yolo", 1, 4_283_424, 4_274_022, 31.57),
        ("l-ffca-yolo", 0.5, 3_898_368, 3_890_262, 28.98),
    ],
)
def test_ffca_yolos_counts(name, expansion, unfused, fused, gflops):
    options = {"faster.expansion": expansion} if expansion else {}
    cost = measure(bench.build_model(name, 1, options=options), 64)  # a hundredth of the pixels of 640
    assert (cost.params, cost.params_fused) == (unfused, fused)
    assert 100 * cost.gflops == pytest.approx(gflops, rel=0.01)


def test_ffca_yolo_layer_by_layer():
    with torch.device("meta"):
        model = bench.build_model("ffca-yolo", 1)
    backbone, (down3, down2), (up3, up4) = model.backbone, model.neck.top_down, model.neck.bottom_up
    (entry2, block2), (entry3, block3), (entry4, block4) = backbone.stages
    layers = [backbone.stem, entry2, block2, down2.lateral, entry3, block3, down3.lateral, entry4, block4, backbone.top]
    assert list(map(parameters, layers)) == [
        *(5_280, 41_664, 111_744, 40_968, 166_272, 444_672, 162_288, 664_320, 2_512_896, 369_792)
    ]
    layers = [layer for step in (down3, down2) for layer in (step.reduce, step.join, step.block)]
    assert list(map(parameters, layers)) == [74_112, 384, 296_448, 18_624, 192, 74_496]
    layers = [layer for step in (up3, up4) for layer in (step.downsample, step.join, step.block)]
    assert list(map(parameters, layers)) == [83_136, 384, 296_448, 332_160, 384, 1_035_264]
    assert [parameters(each) for each in model.modules() if isinstance(each, ffca.SCAM)] == [18_726, 74_310, 296_070]
    assert model.head.strides == (4, 8, 16)


def test_fem_is_a_side_branch_that_both_joins_of_its_level_take():
    model = bench.build_model("ffca-yolo", 1, width=0.125, depth=0.33)
    down, up, stages = model.neck.top_down[0], model.neck.bottom_up[0], model.backbone.stages
    inputs, outputs = {}, {}

    def note(layer, arguments, output):
        inputs[layer], outputs[layer] = arguments, output

    for layer in model.modules():
        layer.register_forward_hook(note)
    model(torch.rand(2, 3, 64, 64))
    assert inputs[stages[2]][0] is inputs[down.lateral][0] is outputs[stages[1]]
    assert inputs[down.join][1] is inputs[up.join][1] is outputs[down.lateral]
    assert inputs[up.join][2] is outputs[model.neck.top_down[1].reduce]


def test_fem(settled, x):
    block = settled(ffca.FEM(16))

    def plain(layer, y, kernel=1, dilation=1):
        return normalised(layer.norm, convolve(layer.conv, y, kernel, dilation))

    branches = [plain(block.near[1], plain(block.near[0], x).clip(0), 3)]
    for branch, first, second in ((block.across_first, (1, 3), (3, 1)), (block.down_first, (3, 1), (1, 3))):
        y = plain(branch[2], plain(branch[1], plain(branch[0], x).clip(0), first).clip(0), second).clip(0)
        branches.append(plain(branch[3], y, 3, dilation=5))
    check(block, x, (0.1 * plain(block.merge, np.vstack(branches)) + plain(block.shortcut, x)).clip(0))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("kind", [ffca.WeightedConcat, ffca.StripedConcat])
def test_weighted_joins(settled, x, kind, layout):
    block, maps = settled(kind([5, 11])), [x[:5], x[5:]]
    weights = block.weights.uniform_(-0.5, 2).numpy()
    shares = np.split(weights / (weights.sum() + 0.0001), [5])
    expected = [np.empty_like(each) for each in maps]
    for each, own, result in zip(maps, shares, expected, strict=True):
        for c, y, x_ in np.ndindex(each.shape):
            number = c if kind is ffca.WeightedConcat else (c * 6 * 9 + y * 9 + x_) % len(each)
            result[c, y, x_] = each[c, y, x_] * own[number]
    joined = block(*(torch.tensor(each)[None].contiguous(memory_format=layout) for each in maps))
    np.testing.assert_allclose(joined[0], np.vstack(expected))


def test_scam(settled, x):
    block = settled(ffca.SCAM(16))
    v, k = cbs(block.value, x), softmax(cbs(block.key, x))
    g = block.mix.weight.numpy() @ (v * k).sum((1, 2))
    spatial = np.array([np.tensordot(softmax(pooled), v, 1) for pooled in (x.mean((1, 2)), x.max((1, 2)))])
    check(block, x, x + (g * sigmoid(g))[:, None, None] * sigmoid(cbs(block.gate, spatial)))


def test_faster_block(settled, x):
    block = settled(ffca.FasterBlock(16))
    mixed = np.vstack([convolve(block.partial, x[:4], 3), x[4:]])
    check(block, x, x + convolve(block.project, cbs(block.expand, mixed), 1))


@pytest.mark.parametrize("stride", [4, 8, 16])
def test_nwd_is_in_cells_on_every_level(stride):
    pair = BoxPair(torch.tensor([0.5, 0.5, 2, 3]), torch.tensor([1.5, 0.0, 4, 2]), (10, 10), stride)
    nwd = math.exp(-math.sqrt(1 + 0.25 + (4 + 1) / 4) / 12.8)
    assert ciou_and_nwd(pair).item() == pytest.approx((ciou(pair).item() + nwd) / 2)


def test_nwd_changes_the_box_loss_and_not_the_objectness_target():
    def terms(name):
        torch.manual_seed(0)
        model = bench.build_model(name, 1, width=0.125, depth=0.33)
        return model.loss(torch.rand(2, 3, 64, 64), torch.tensor([[0.0, 0, 30, 33, 12, 14]])).terms

    mixed, plain = terms("ffca-yolo"), terms("ffca-yolo+ciou")
    assert mixed["box"] < plain["box"] and mixed["objectness"] == plain["objectness"]


def test_tph_yolov5s_count():
    with torch.device("meta"):
        model = bench.build_model("tph-yolov5", 1)
    assert (model.head.strides, model.head.anchors.shape) == ((4, 8, 16, 32), (4, 4, 2))
    norms = sum(each.num_features for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d))
    assert round((parameters(model) - norms) / 1e6, 2) == 45.36  # fused, as YOLOv5 prints it


def test_a_swin_pair_reaches_its_window_and_the_shifted_ones_over_it(settled):
    block, x = settled(SwinPair(32)), torch.randn(1, 32, 21, 30, dtype=torch.float64)
    moved = x.clone()
    moved[0, 0, 2, 10] += 1
    reached = ((block(moved) - block(x)).abs().sum(dim=1)[0] > 1e-12).nonzero()
    # Its window is rows 0-7 and columns 8-15. Shifted windows begin at 4, 12 and 20, and none wraps around.
    assert (reached.amin(dim=0).tolist(), reached.amax(dim=0).tolist()) == ([0, 4], [11, 19])


@pytest.mark.parametrize(
    ("row", "model", "weights"),
    [
        ("fmcm-yolo:YOLOv8", "yolov8m", "none"),
        ("fmcm-yolo:TPH-YOLOv5", "tph-yolov5", "none"),
        ("fmcm-yolo:FFCA-YOLO", "ffca-yolo", "none"),
        ("fmcm-yolo:L-FFCA-YOLO", "l-ffca-yolo", "none"),
        ("yolov5-rs:TPH-YOLOv5", "yolov5s+p2+cross-edges+swin+four-anchors", "yolov5s.pt"),
    ],
)
def test_a_rival_trains_at_the_size_and_from_the_start_of_the_paper_that_names_it(row, model, weights):
    library = Library.installed()
    assert library.registry.spell_out(row) == library.registry.spell_out(model)
    recipe = library.recipe(row, library.stated_recipe(row))
    assert (recipe.start.weights, recipe.plan.size, recipe.optimisation.optimiser) == (weights, 640, "sgd")
    assert recipe.loss == library.recipe(model, {}).loss
