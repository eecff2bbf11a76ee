import pytest
import torch
from safetensors.torch import save_file

import bench
from bench.errors import InputError
from bench.models import rt_detr
from bench.models.cost import measure
from bench.models.settings import LossSettings

pytest.importorskip("transformers")


def test_it_costs_about_what_its_authors_say():
    cost = measure(bench.build_model("rt-detr", 80), 640)
    assert (round(cost.params / 1e6), cost.gflops) == (20, pytest.approx(60, rel=0.03))


def test_timms_weights_give_timms_maps(tmp_path):
    timm = pytest.importorskip("timm")
    theirs = timm.create_model("resnet18d", features_only=True, out_indices=(2, 3, 4), zero_init_last=False)
    images = torch.rand(2, 3, 64, 64)
    theirs(images)  # which moves its running statistics
    save_file(theirs.state_dict(), tmp_path / "resnet.safetensors")
    model = bench.build_model("rt-detr", 3).eval()
    bench.load_weights(model, tmp_path / "resnet.safetensors")
    ours = model.get_submodule(rt_detr.BACKBONE)(images).feature_maps
    torch.testing.assert_close(list(ours), theirs.eval()(images), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("boxes", [0, 2, 100])
def test_it_trains_on_images_with_few_boxes_and_with_more_than_its_queries(boxes):
    model = bench.build_model("rt-detr", 2, width=0.125, depth=0.33).train()
    targets = torch.tensor([[1, 1, 30, 20, 12, 9.0]] * boxes + [[0.0] * 6])
    loss = model.loss(torch.rand(2, 3, 64, 64), targets)
    loss.total.backward()
    assert loss.total.isfinite() and (loss.terms["box"] > 0) == (boxes > 0)


def test_boxes_are_in_pixels_and_best_first(monkeypatch):
    model = bench.build_model("rt-detr", 2, width=0.125, depth=0.33)
    logits = torch.tensor([[[-20.0, 0.0], [2.0, -20.0]]])
    boxes = torch.tensor([[[0.5, 0.5, 0.25, 0.5], [0.25, 0.25, 0.5, 0.25]]])
    monkeypatch.setattr(model, "forward", lambda images: [logits, boxes])
    found = model.predict(torch.zeros(1, 3, 64, 128))
    torch.testing.assert_close(found, torch.tensor([[[0, 8, 64, 24, 0.880797, 0], [48, 16, 80, 48, 0.5, 1]]]))


def test_without_transformers_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(rt_detr, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install transformers"):
        rt_detr.RtDetr(rt_detr.RT_DETR, 1, LossSettings(), 64)


def test_a_run_that_diverges_says_so():
    model = bench.build_model("rt-detr", 2, width=0.125, depth=0.33).train()
    with pytest.raises(bench.TrainingError, match="became NaN"):
        model.loss(torch.full((2, 3, 64, 64), torch.nan), torch.tensor([[1, 1, 30, 20, 12, 9.0]]))
