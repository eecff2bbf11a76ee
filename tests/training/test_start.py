"""Starting weights, and the schedule that freezes them."""

import os
import shutil
import sys
import types

import pytest
import torch
from torch import nn
from torchvision import models

import bench
from bench.training import weights
from bench.training.recipe import Recipe
from bench.training.schedule import rates
from bench.training.weights import start

CPU = torch.device("cpu")
THEIRS = {"enter": "cv1", "bypass": "cv2", "merge": "cv3", "units": "m", "pointwise": "cv1", "spatial": "cv2"}
THEIRS |= {"reduce": "cv1", "norm": "bn", "outputs": "m", "first": "cv1", "second": "cv2", "box": "cv2"}
THEIRS |= {"classes": "cv3", "attention": "attn", "feed_forward": "ffn", "project": "proj", "position": "pe"}
THEIR_KINDS = {"Bottleneck3x3": "Bottleneck", "PsaUnit": "PSABlock"}
MODEL_FILE = """
backbone: [[-1, 1, Focus, [8, 3]], [-1, 1, DWConv, [8, 3, 2]], [-1, 2, Bottleneck, [8]], [-1, 1, C2, [8]]]
head: [[-1, 1, SPP, [8]], [-1, 1, nn.ConvTranspose2d, [8, 2, 2]], [[5, 4], 1, Detect, [nc]]]
"""


def layers_of(model):
    """In the order of their model files, without the head. None stands for a concatenation."""
    backbone, neck = model.backbone, model.neck
    if hasattr(backbone, "layers"):
        return list(backbone.layers)
    layers = [backbone.stem, *(part for stage in backbone.stages for part in stage), backbone.top]
    layers.append(getattr(backbone, "attention", nn.Identity()))
    for step in neck.top_down:
        layers += [getattr(step, "reduce", nn.Identity()), step.upsample, None, step.block]
    for step in neck.bottom_up:
        layers += [step.downsample, None, step.block]
    return [layer for layer in layers if not isinstance(layer, nn.Identity)]


@pytest.fixture
def save_as_theirs(tmp_path):
    """Pickles our model as a flat list of layers, of classes that are gone again when it is read."""

    def save(model, path):
        home = sys.modules["their_models"] = types.ModuleType("their_models")

        def module(kind, **children):
            if not hasattr(home, kind):
                setattr(home, kind, type(kind, (nn.Module,), {"__module__": home.__name__}))
            made = getattr(home, kind)()
            for name, child in children.items():
                made.add_module(name, child)
            return made

        def renamed(own):
            kind = "Detect" if own is model.head else THEIR_KINDS.get(type(own).__name__, type(own).__name__)
            names = THEIRS if kind == "C3" else THEIRS | {"merge": "cv2"}
            children = {names.get(name, name): renamed(child) for name, child in own.named_children()}
            if hasattr(own, "bins"):
                children["dfl"] = module("DFL", conv=nn.Conv2d(16, 1, 1, bias=False))
                children["dfl"].conv.weight.data = own.bins.view(1, 16, 1, 1)
            return module(kind, **children) if children else own

        layers = [module("Concat") if each is None else renamed(each) for each in [*layers_of(model), model.head]]
        torch.save({"epoch": -1, "ema": None, "model": module("Model", model=nn.Sequential(*layers))}, path)
        del sys.modules["their_models"]
        return path

    return save


@pytest.mark.parametrize("name", ["yolov5n", "yolov5m-v5.0", "yolov5n-p2", "yolov8n+p2", "yolo11n", "own.yaml"])
def test_a_checkpoint_loads_whole_and_is_converted_once(save_as_theirs, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.yaml").write_text(MODEL_FILE)
    source, target = (bench.build_model(name, 3, 0.06).eval() for _ in range(2))
    path = save_as_theirs(source, tmp_path / "theirs.pt")
    assert bench.load_weights(target, path, tmp_path).share == 1
    images = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(target(images), source(images))
    monkeypatch.delattr(start.checkpoints, "read")
    assert bench.load_weights(target, path, tmp_path).share == 1


FORKS_BLOCK = """
from torch import nn

import bench.models.blocks


class Conv(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x):
        return self.bn(self.conv(x))


class Pooled(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cv1, self.cv2 = Conv(inputs, inputs // 2), bench.models.blocks.Conv(2 * inputs, outputs)

    def forward(self, x):
        return self.cv2(self.cv1(x).repeat(1, 4, 1, 1))
"""


def test_a_forks_module_gets_the_tensors_of_its_names(save_as_theirs, tmp_path):
    folder = tmp_path / "papers" / "fork"
    folder.mkdir(parents=True)
    (folder / "blocks.py").write_text(FORKS_BLOCK)
    (folder / "plain.yaml").write_text(MODEL_FILE)
    (folder / "own.yaml").write_text(MODEL_FILE.replace("SPP", "Pooled"))
    modules = "modules: {Pooled: {code: .blocks:Pooled, takes: [inputs, outputs]}}"
    (folder / "paper.yaml").write_text(f"base: own.yaml\nfull_model: A\nrows: {{A: []}}\n{modules}")
    source, target = (bench.build_model(name, 3, workspace=tmp_path) for name in (f"{folder}/plain.yaml", "fork"))
    nn.init.normal_(source.backbone.layers[4].reduce.norm.bias)
    assert bench.load_weights(target, save_as_theirs(source, tmp_path / "theirs.pt"), tmp_path).share == 1
    assert torch.equal(target.backbone.layers[4].cv1.bn.bias, source.backbone.layers[4].reduce.norm.bias)


def test_a_checkpoint_of_other_layers_or_a_fused_one_is_refused(save_as_theirs, tmp_path):
    (tmp_path / "own.yaml").write_text(MODEL_FILE)
    model = bench.build_model("yolov8n", 3, 0.03)
    other = save_as_theirs(bench.build_model(str(tmp_path / "own.yaml"), 3), tmp_path / "other.pt")
    with pytest.raises(bench.InputError, match=r"other\.pt: .* Give its model file"):
        bench.load_weights(model, other, tmp_path)
    del model.backbone.stem.norm
    with pytest.raises(bench.InputError, match=r"fused\.pt: its BatchNorm is fused"):
        bench.load_weights(model, save_as_theirs(model, tmp_path / "fused.pt"), tmp_path)


def test_a_run_records_the_share_loaded_and_is_keyed_by_the_files_content(save_as_theirs, make_job, tmp_path):
    first, second = (save_as_theirs(bench.build_model("yolov5n", 80, 0.03, 0.1), tmp_path / f"{n}.pt") for n in "ab")
    job = make_job(weights=first)
    model = job.blueprint.build(3)
    sizes = [sum(each.numel() for each in part.parameters()) for part in (model, model.head)]
    assert job.run(CPU, "").record["share_loaded"] == pytest.approx(1 - sizes[1] / sizes[0])
    key = job.key
    assert make_job(weights=first.rename(tmp_path / "moved.pt")).key == key != make_job(weights=second).key
    with pytest.raises(bench.InputError, match=r"fits only .* another model or width"):
        make_job(weights=second, width=0.25).run(CPU, "")


class Trap:
    def __init__(self, call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("way", ["system", "exec", "copy"])
def test_code_in_a_checkpoint_is_never_run(tmp_path, way):
    mark = tmp_path / "ran"
    calls = {"system": (os.system, (f"touch {mark}",)), "exec": (exec, (f"open({str(mark)!r}, 'w')",))}
    torch.save({"model": Trap(calls.get(way, (shutil.copy, (__file__, str(mark)))))}, tmp_path / "trap.pt")
    with pytest.raises(bench.InputError, match=r"trap\.pt"):
        bench.load_weights(bench.build_model("yolov5n", 1, 0.03), tmp_path / "trap.pt", tmp_path)
    assert not mark.exists()


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", None])
def test_a_file_that_is_no_checkpoint_is_named(tmp_path, content):
    torch.save({"a": torch.zeros(1)}, tmp_path / "w.pt") if content is None else (tmp_path / "w.pt").write_bytes(
        content
    )
    with pytest.raises(bench.InputError, match=r"w\.pt: "):
        bench.load_weights(bench.build_model("yolov5n", 1, 0.03), tmp_path / "w.pt", tmp_path)


def test_a_paper_names_the_file_that_it_needs(scenes, tiny, tmp_path):
    with pytest.raises(bench.InputError, match=r"yolov5m\.pt are missing. Download https://.*/v5\.0/yolov5m\.pt"):
        bench.train("air-to-ground", scenes, settings=tiny, workspace=tmp_path)


def test_imagenet_backbones_give_torchvisions_maps(tmp_path, monkeypatch):
    images, vgg, resnet = (
        torch.rand(1, 3, 32, 32),
        models.vgg.make_layers(models.vgg.cfgs["D"]),
        models.resnet50().eval(),
    )
    weights.write(tmp_path / "vgg16", vgg.state_dict(prefix="features."))
    weights.write(tmp_path / "resnet50", resnet.state_dict())
    monkeypatch.setattr(start, "_download", lambda name: (tmp_path / name).rename(tmp_path / f"{name}.safetensors"))
    ssd, rcnn = (bench.build_model(name, 2).eval() for name in ("ssd", "faster-rcnn"))
    bench.load_weights(ssd, "hf:vgg16"), bench.load_weights(rcnn, "hf:resnet50")
    torch.testing.assert_close(ssd.features(images), vgg[:-1](images))
    torch.testing.assert_close(rcnn.backbone.body(images)["3"], nn.Sequential(*list(resnet.children())[:-2])(images))


def test_the_frozen_then_whole_schedule():
    values = {"epochs": 10, "schedule": "steps", "frozen": 0.3, "lr": 1e-4, "warmup_epochs": 0, "warmup_batches": 0}
    found = [rates(Recipe().with_values(values), 1000 * epoch, 1000) for epoch in range(10)]
    assert [each.lr for each in found] == pytest.approx([1e-3, 1e-4, 1e-5, *[1e-4] * 3, *[1e-5] * 3, 1e-6])
    assert [each.is_frozen for each in found] == [True] * 3 + [False] * 7


def test_only_the_starting_weights_are_frozen_and_only_at_first(make_job, tmp_path):
    features = bench.build_model("ssd", 3, 0.125).features.state_dict(prefix="features.")
    weights.write(tmp_path / "start.safetensors", features)
    settings = {"width": 0.125, "epochs": 2, "frozen": 0.5, "optimiser": "adam", "nominal_batch": 4}
    trainer = make_job("ssd", weights=tmp_path / "start.safetensors", **settings).trainer(CPU)[0]
    head = trainer.model.heads[0].weight.clone()

    def is_as_loaded():
        return all(torch.equal(trainer.model.state_dict()[name], each) for name, each in features.items())

    trainer.train_epoch(0)
    assert is_as_loaded() and not torch.equal(trainer.model.heads[0].weight, head)
    trainer.train_epoch(1)
    assert not is_as_loaded()
