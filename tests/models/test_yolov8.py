"""YOLOv8 and YOLO11 against values that were measured with ultralytics 8.4."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.errors import InputError
from bench.models.box_losses import BoxPair, ciou
from bench.models.cost import measure
from bench.models.settings import LossSettings
from bench.models.yolo import task_aligned as assigning
from bench.models.yolo.dfl_head import DflHead
from bench.models.yolo.dfl_loss import DflLoss
from bench.models.yolo.task_aligned import task_aligned

STRIDES = (8, 16, 32)
# Parameters, fused parameters and GFLOPs: with 80 classes, and with one.
COUNTS = {
    "yolov8n": ((3_157_200, 3_151_904, 8.74), (3_011_043, 3_005_843, 8.08)),
    "yolov8s": ((11_166_560, 11_156_544, 28.60), (11_135_987, 11_125_971, 28.43)),
    "yolov8m": ((25_902_640, 25_886_080, 78.94), (25_856_899, 25_840_339, 78.68)),
    "yolov8s+p2": ((10_884_336, 10_873_680, 39.35), (10_637_236, 10_626_708, 36.62)),
    "yolo11n": ((2_624_080, 2_616_248, 6.54), (2_590_035, 2_582_347, 6.37)),
    "yolo11s": ((9_458_752, 9_443_760, 21.59), (9_428_179, 9_413_187, 21.42)),
    "yolo11m": ((20_114_688, 20_091_712, 68.10), (20_053_779, 20_030_803, 67.76)),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts_are_the_published_ones(name):
    for classes, (params, fused, gflops) in zip((80, 1), COUNTS[name], strict=True):
        with torch.device("meta"):
            cost = measure(bench.build_model(name, classes), 640)
        assert (cost.params, cost.params_fused) == (params, fused)
        assert cost.gflops == pytest.approx(gflops, rel=0.002)


def levels_of(logits_of_a_side, size):
    return DflHead([8] * 3, STRIDES, 1).levels([logits_of_a_side(size // stride) for stride in STRIDES])


@pytest.mark.parametrize(
    ("size", "widen", "positives", "terms"),
    [
        ((40, 50), True, [4, 5, 1], (1.82538, 763.111, 0.71463)),
        ((12, 16), True, [3, 1, 0], (3.23711, 763.891, 1.28825)),
        ((4, 3), True, [1, 1, 0], (0.78760, 762.532, 0.12120)),
        ((4, 3), False, [0, 0, 0], (0, 762.294, 0)),
    ],
)
def test_the_loss_of_one_box(size, widen, positives, terms):
    logits = torch.cat([-torch.arange(16.0).repeat(4), torch.full((10,), -4.0)])
    levels = levels_of(lambda side: logits.expand(1, side, side, 1, -1), 640)
    targets = torch.tensor([[0, 3, 101, 202.5, *size], [0] * 6])
    settings = LossSettings(widen_tiny_boxes=widen)
    assert [int((each.weight > 0).sum()) for each in task_aligned(levels, targets, settings)] == positives
    loss = DflLoss(ciou, settings, task_aligned)(levels, targets)
    assert [loss.terms[name].item() for name in ("box", "class", "dfl")] == pytest.approx(terms, rel=1e-4)


def assigned_one_by_one(levels, targets, image):
    """The five rules, as loops: the weight and the target of each positive of this image."""
    points = torch.cat([level.points().flatten(0, 2) for level in levels])
    boxes = torch.cat([level.boxes()[image].flatten(0, 2) for level in levels])
    scores = torch.cat([level.scores()[image].flatten(0, 2) for level in levels])
    u, m, pickers = {}, {}, {}
    for index, (own_image, label, *_) in enumerate(targets.tolist()):
        if own_image == image:
            box = targets[index, 2:]
            inside = ((points - box[:2]).abs() < box[2:].clamp(min=16) / 2).all(dim=1)
            u[index] = ciou(BoxPair(boxes, box, (0, 0))).clamp(min=0) * inside
            m[index] = scores[:, int(label)] ** 0.5 * u[index] ** 6
            for point in m[index].topk(10).indices.tolist():
                if inside[point]:
                    pickers.setdefault(point, []).append(index)
    owners = {
        point: own[0] if len(own) == 1 else max(u, key=lambda each: u[each][point]) for point, own in pickers.items()
    }
    found = {}
    for point, owner in owners.items():
        own = [each for each in owners if owners[each] == owner]
        if weight := float(m[owner][point] * u[owner][own].max() / (m[owner][own].max() + 1e-9)):
            found[point] = (pytest.approx(weight, rel=1e-4), owner)
    return found


@given(
    seed=st.integers(0, 2**31), count=st.integers(1, 30), at_once=st.sampled_from([100, 2**17]), is_static=st.booleans()
)
def test_crowded_boxes_are_assigned_by_the_rules(seed, count, at_once, is_static):
    torch.manual_seed(seed)
    lean = torch.cat([-torch.arange(16.0).repeat(4), torch.zeros(3)])
    levels = levels_of(lambda side: torch.randn(2, side, side, 1, 67) + lean, 64)
    whole = [torch.randint(high, (count, 1)) for high in (2, 3)]
    targets = torch.cat([*whole, 64 * torch.rand(count, 2), 3 + 40 * torch.rand(count, 2)], dim=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assigning, "PAIRS_AT_ONCE_ON_CPU", at_once)
        patch.setattr(assigning, "is_in_torch_dispatch_mode", lambda: is_static)
        assigned = task_aligned(levels, torch.cat([targets, torch.zeros(5, 6)]), LossSettings())

    found = [{}, {}]
    for start, level, own in zip((0, 64, 80), levels, assigned, strict=True):
        for row, column, _, weight, target in zip(*(each.tolist() for each in own), strict=True):
            if weight > 0:
                found[int(targets[target, 0])][start + row * level.width + column] = (weight, target)
    assert found == [assigned_one_by_one(levels, targets, image) for image in (0, 1)]


def test_no_tensor_grows_with_boxes_times_priors():
    class Largest(torch.overrides.TorchFunctionMode):
        elements = 0

        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                self.elements = max(self.elements, result.numel())
            return result

    levels = levels_of(lambda side: torch.zeros(1, side, side, 1, 65), 640)
    targets = torch.cat([torch.zeros(1500, 2), 640 * torch.rand(1500, 2), 4 + 12 * torch.rand(1500, 2)], dim=1)
    with Largest() as largest:
        DflLoss(ciou, LossSettings(), task_aligned)(levels, targets)
    assert largest.elements <= 8400 * 65


PAPERS_CHANGES = [
    "p2+mffm+casa+mpdiou",
    "mciaffe+weighted-upsampling+sce",
    "cbam-p+stride16+p2-p4+c3bt+eiou",
    "bifpn+nwd+rfla",
]


@pytest.mark.parametrize("base", ["yolov8n", "yolo11n"])
@pytest.mark.parametrize("changes", PAPERS_CHANGES)
def test_the_papers_changes_fit_and_every_weight_learns(base, changes):
    model = bench.build_model(f"{base}+{changes}", 2, width=0.125).train()
    targets = torch.tensor([[0, 1, 30, 30, 50, 44.0], [1, 0, 20, 40, 9, 12], [0] * 6])
    model.loss(torch.rand(2, 3, 64, 64), targets).total.backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)
    assert model.eval().predict(torch.rand(1, 3, 64, 96)).shape[2] == 6


def test_a_head_with_anchors_is_refused():
    with pytest.raises(InputError, match="decoupled already"):
        bench.build_model("yolov8n+decoupled-head")


@pytest.mark.parametrize("padding", [0, 128])
def test_a_batch_without_boxes_trains_the_classes_alone(padding):
    loss = bench.build_model("yolov8n", 2, width=0.125).loss(torch.rand(2, 3, 64, 64), torch.zeros(padding, 6))
    assert loss.terms["box"] == loss.terms["dfl"] == 0 < loss.terms["class"]
