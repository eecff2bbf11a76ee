"""Model files. Those here are written from the published descriptions of the two formats."""

import re
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from bench.models.model_files.reading import parse
from bench.models.model_files.source import Source
from bench.models.registry import parts_of
from bench.papers.any_models import as_paper
from bench.papers.building import blueprint_of
from bench.papers.library import Library
from bench.training.optimiser import lr_factors
from bench.training.recipe import Optimisation
from bench.training.runs import find_run

PAGE = Path(__file__).parents[2] / "docs" / "model-files.md"
UP = [-1, 1, "nn.Upsample", ["None", 2, "nearest"]]
SMALL = """\
nc: 3
width_multiple: 0.25
backbone:
  - [-1, 1, Conv, [32, 3, 4]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C3, [32]]
  - [-1, 1, Conv, [64, 3, 2]]
head:
  - [[2, 3], 1, Detect, [nc]]
"""
WITH_ANCHORS = SMALL.replace("[nc]", "[nc, anchors]") + "anchors: [[4, 5, 8, 9], [16, 20, 30, 31]]\n"


def down(channels):
    return [-1, 1, "Conv", [channels, 3, 2]]


def cat(layer):
    return [[-1, layer], 1, "Concat", [1]]


def yolov5s():
    def c3(channels):
        return [-1, 3, "C3", [channels, False]]

    backbone = [[-1, 1, "Conv", [64, 6, 2, 2]]]
    for channels, repeats in ((128, 3), (256, 6), (512, 9), (1024, 3)):
        backbone += [down(channels), [-1, repeats, "C3", [channels]]]
    head = [[-1, 1, "Conv", [512]], UP, cat(6), c3(512), [-1, 1, "Conv", [256]], UP, cat(4), c3(256)]
    head += [down(256), cat(14), c3(512), down(512), cat(10), c3(1024), [[17, 20, 23], 1, "Detect", ["nc", "anchors"]]]
    anchors = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
    backbone.append([-1, 1, "SPPF", [1024, 5]])
    return {"depth_multiple": 0.33, "width_multiple": 0.5, "anchors": anchors, "backbone": backbone, "head": head}


def yolov8():
    def c2f(channels):
        return [-1, 3, "C2f", [channels]]

    backbone = [down(64)]
    for channels, repeats in ((128, 3), (256, 6), (512, 6), (1024, 3)):
        backbone += [down(channels), [-1, repeats, "C2f", [channels, True]]]
    backbone.append([-1, 1, "SPPF", [1024, 5]])
    head = [UP, cat(6), c2f(512), UP, cat(4), c2f(256), down(256), cat(12), c2f(512), down(512), cat(9), c2f(1024)]
    head.append([[15, 18, 21], 1, "Detect", ["nc"]])
    return {"scales": {"n": [0.33, 0.25, 1024], "m": [0.67, 0.75, 768]}, "backbone": backbone, "head": head}


def yolo11():
    def c3k2(*arguments):
        return [-1, 2, "C3k2", list(arguments)]

    backbone = [down(64), down(128), c3k2(256, False, 0.25), down(256), c3k2(512, False, 0.25), down(512)]
    backbone += [c3k2(512, True), down(1024), c3k2(1024, True), [-1, 1, "SPPF", [1024, 5]], [-1, 2, "C2PSA", [1024]]]
    head = [UP, cat(6), c3k2(512), UP, cat(4), c3k2(256), down(256), cat(13), c3k2(512), down(512), cat(10)]
    head += [c3k2(1024, True), [[16, 19, 22], 1, "Detect", ["nc"]]]
    return {"scales": {"n": [0.5, 0.25, 1024], "m": [0.5, 1, 512]}, "backbone": backbone, "head": head}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content, name="model.yaml"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return name

    return write


def key_of(name):
    return blueprint_of(name, Library.open(".")).training_code


@pytest.mark.parametrize(
    ("content", "file", "name", "count"),
    [
        (yolov5s(), "yolov5s.yaml", "yolov5s.yaml", 7_235_389),
        (yolov8(), "yolov8.yaml", "yolov8.yaml", 3_157_200),
        (yolo11(), "yolo11-own.yaml", "yolo11m-own.yaml", 20_114_688),
    ],
)
def test_parameters_are_the_published_counts(write, content, file, name, count):
    write(content, file)
    assert sum(each.numel() for each in bench.build_model(name, workspace=".").parameters()) == count


@pytest.mark.parametrize(("content", "named"), [(yolov5s(), "yolov5s"), (yolov8(), "yolov8n"), (yolo11(), "yolo11n")])
def test_a_file_has_the_loss_and_the_recipe_of_the_named_model_that_it_describes(write, content, named):
    name = write(content, "ssd.yaml")
    library = Library.open(".")
    assert library.recipe(name, {}) == library.recipe(named, {})

    images, targets = torch.rand(2, 3, 64, 96), torch.tensor([[1, 2, 30.0, 30, 20, 24]])
    models = [bench.build_model(f"{each}+siou", 3, 0.125, workspace=".") for each in (name, named)]
    for ours, theirs in zip(*(model.state_dict().values() for model in models), strict=True):
        ours.copy_(theirs)
    torch.testing.assert_close(*(model.loss(images, targets).terms for model in models))


def test_the_content_decides_the_key(write):
    key = key_of(write(SMALL))
    same = [
        f"# Notes\n{SMALL}",
        SMALL.replace("nc: 3", "nc: 80"),
        yaml.safe_load(SMALL),
        SMALL.replace("[2, 3]", "[-2, -1]"),
    ]
    assert {key_of(write(each, f"a b/v{index}.0+p2.yml")) for index, each in enumerate(same)} == {key}
    edits = [("C3, [32]", "C3, [32, False]"), ("0.25", "0.5"), ("[2, 3]", "[1, 3]"), ("nc: 3", "activation: nn.ReLU()")]
    others = [*(SMALL.replace(*edit) for edit in edits), WITH_ANCHORS, WITH_ANCHORS.replace("31", "32")]
    assert len({key, *(key_of(write(each)) for each in others)}) == len(others) + 1


def test_anchors_that_are_listed_coarsest_first_are_turned_around(write):
    backwards = WITH_ANCHORS.replace("[4, 5, 8, 9], [16, 20, 30, 31]", "[16, 20, 30, 31], [4, 5, 8, 9]")
    anchors = bench.build_model(write(backwards), workspace=".").head.anchors
    assert anchors.flatten(1).tolist() == [[4, 5, 8, 9], [16, 20, 30, 31]]


def test_a_forks_variant_of_c3k2_keeps_yolo11s_head():
    assert parse(Source("model.yaml", SMALL.replace("C3,", "C3k2_Faster,"))).architecture.is_yolo11


def test_the_backbones_rate_leaves_the_layers_under_head_alone(write):
    model = bench.build_model(write(SMALL.replace("head:\n", "head:\n  - [-1, 1, C3, [64]]\n")), workspace=".")
    factors = lr_factors(model, Optimisation(backbone_lr_factor=0.1))
    assert [next(layer.parameters()) in factors for layer in model.backbone.layers] == [True] * 4 + [False]


def test_a_run_outlives_its_file(write, scenes, tiny):
    name = write(WITH_ANCHORS, "my models/v1.2+p2.yaml")
    run = bench.train(f"{name}+eiou", scenes, settings=tiny).run
    images = torch.rand(1, 3, 64, 64)
    before = bench.load_model(run)(images)

    Path(name).rename("moved.yaml")
    assert find_run(f"{name}+eiou").is_current
    write(SMALL, name)
    assert [record["state"] for record in bench.listing("runs").records] == ["stale"]
    for each in (f"{name}+eiou", "moved.yaml+eiou+diou-nms", run.folder):
        torch.testing.assert_close(bench.load_model(each)(images), before)
    assert bench.train("moved.yaml+eiou", scenes, settings=tiny).run.folder == run.folder
    with pytest.raises(bench.InputError, match="There is no run"):
        find_run("moved.yaml")


@pytest.fixture
def ours(write):
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        write(text, f"papers/ours/{name}")
    return Path("papers/ours")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_documented_paper_trains_and_follows_its_modules(ours, scenes, tiny):
    run = bench.train("ours", scenes, settings=tiny | {"width": 0.125}).run
    assert run.facts.model == "ours.gated.yaml+nwd" and run.recipe.prediction.nms_iou == 0.7
    assert len(bench.predict("papers/ours/gated.yaml+nwd", scenes / "JPEGImages").images) == 22
    assert as_paper(["yolov8n", "ours"], "yolov8n", Library.open(".")).models["ours"] == run.facts.model

    key = key_of("ours")
    edit(ours / "paper.yaml", "modules:", "modules:\n  Unused: {code: .blocks:Gate, takes: []}")
    assert key_of("ours") == key and find_run("ours").is_current
    edit(ours / "blocks.py", ".sigmoid()", ".tanh()")
    assert key_of("ours") != key and not find_run("ours").is_current


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  Gate: {",
            "  Gat: {",
            r"gated.yaml, line 10, layer 5: Unknown module 'Gate'(.|\n)*Gate: \{code: .blocks:Gate",
        ),
        (":Gate,", ":Gat,", r"paper.yaml, line 5, at modules > Gate: .* no class"),
        ("[inputs]", "[channels]", r"paper.yaml, line 5, at modules > Gate > takes: Unknown value"),
        ("[inputs]", "[]", r"line 10, layer 5: Gate takes \(channels, reduction\), and is given \(4,\)"),
        ("base: gated", "base: absent", r"paper.yaml, line 1, at base: .*absent.yaml: there is no such"),
    ],
)
def test_a_slip_in_a_papers_modules_is_named(ours, old, new, message):
    edit(ours / "paper.yaml", old, new)
    with pytest.raises(bench.InputError, match=message):
        bench.build_model("ours", workspace=".")


def test_a_paper_may_bring_the_head(ours, write):
    head = """
from bench.models.yolo.heads import YoloHead

class Deep(YoloHead):
    def branch(self, channels, stride, classes):
        return nn.Sequential(Conv(channels, channels), super().branch(channels, stride, classes))
"""
    edit(ours / "blocks.py", "class Add", f"{head}\nclass Add")
    edit(ours / "paper.yaml", "modules:", "modules:\n  Deep: {code: .blocks:Deep, takes: [inputs, strides, classes]}")
    name = write(WITH_ANCHORS.replace("Detect", "Deep"), "papers/ours/deep.yaml")
    plain = bench.cost(write(WITH_ANCHORS), size=64, workspace=".")
    assert bench.cost(name, size=64, workspace=".").params - plain.params == (8 * 8 + 2 * 8) + (16 * 16 + 2 * 16)
    with pytest.raises(bench.InputError, match="'decoupled-head' does not fit"):
        bench.build_model(f"{name}+decoupled-head", workspace=".")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C3,", "C3Ghost,", r"line 6, layer 2: Unknown module 'C3Ghost'(.|\n)*bench new"),
        ("C3,", "nn.functional,", "line 6, layer 2: Unknown module"),
        ("Detect", "Segment", "line 9, layer 4: Unknown head 'Segment'"),
        ("[32]", "[16*2]", "line 6, layer 2: .* nothing in a model file is evaluated"),
        ("[32]", "[32, \"open('ran', 'w')\"]", "line 6, layer 2: .* nothing in a model file is evaluated"),
        ("nc: 3", "activation: nn.ReLU(open('ran', 'w'))", "line 1: .* nothing in a model file is evaluated"),
        ("nc: 3", "activation: nn.Linear(1, 1)", "line 1: Unknown activation"),
        ("[64, 3, 2]", "[64, 3, 2, None, 1, 1, nn.ReLU()]", "line 7, layer 3: ultralytics takes an activation"),
        ("nc: 3", "end2end: True", "line 1: .*YOLO26"),
        ("nc: 3", "ch: 4", "line 1: ch must be 3"),
        ("width_multiple", "width_multiplier", "line 2: .* Did you mean 'width_multiple'"),
        ("[32]", "[32, maybe]", "line 6, layer 2: The shortcut of C3 cannot be 'maybe'"),
        ("[32]", "[32, True, 1, 0.5, 7]", "line 6, layer 2: C3 takes .* too many"),
        ("[32]", "[]", "line 6, layer 2: The first argument"),
        ("-1, 1, C3", "2, 1, C3", "line 6, layer 2: .* not an earlier layer"),
        ("-1, 1, C3", "[0, 1], 1, C3", "line 6, layer 2: C3 takes its input from one layer"),
        ("-1, 1, C3, [32]", "[0, 1], 1, Concat, [1]", "line 6, layer 2: Concat does not fit"),
        ("-1, 1, C3", "-1, 101, C3", "line 6, layer 2: .* 1 to 100 repeats"),
        ("[64, 3, 2]", "[64, 3, 2, 0]", "line 9, layer 4: .* no whole stride"),
        ("[64, 3, 2]", "[64000, 101, 2]", "line 7, layer 3: .* more than 500,000,000 parameters"),
        ("[2, 3]", "[3, 2]", "line 9, layer 4: .* finest first"),
        ("[nc]", "[nc, anchors]", "line 9, layer 4: .* no key 'anchors'"),
        ("[nc]]", "[nc, anchors]]\nanchors: [[1, 2]]", "line 9, layer 4: The head has 2 levels"),
        ("backbone", "train", "not a model file"),
    ],
)
def test_a_fault_is_named_with_its_line(write, old, new, message):
    with pytest.raises(bench.InputError, match=f"^model.yaml.*{message}"):
        bench.build_model(write(SMALL.replace(old, new)), workspace=".")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("extra", "name", "message"),
    [
        ("", "yolov8s.yaml", "scale 's', and the file has none"),
        ("scales: {n: [1, 1, 64]}", "yolov8s.yaml", "scale 's', and the file has n"),
        ("scales: {n: [1, 1, 64], s: [1, 2, 64]}\nscale: s", "yolov8.yaml", "'scale' says 's'"),
    ],
)
def test_no_other_scale_is_built_than_the_one_asked_for(write, extra, name, message):
    write(SMALL + extra, "yolov8.yaml")
    with pytest.raises(bench.InputError, match=message):
        bench.build_model(name, workspace=".")


@pytest.mark.parametrize("change", ["p2", "bifpn", "cbam", "fmcm-yolo.mffm"])
def test_a_change_of_the_layers_is_refused(write, change):
    with pytest.raises(bench.InputError, match="does not fit a model file"):
        bench.build_model(f"{write(SMALL)}+{change}", workspace=".")


@pytest.mark.parametrize("change", ["nwd", "rfla", "decoupled-head"])
def test_other_changes_alter_the_loss(write, change):
    def loss(name):
        torch.manual_seed(0)
        model = bench.build_model(name, 3, workspace=".")
        return model.loss(torch.rand(2, 3, 64, 64), torch.tensor([[1, 2, 30.0, 30, 10, 12]])).total.item()

    assert loss(f"{write(WITH_ANCHORS)}+{change}") != loss("model.yaml")


def test_a_coarse_model_takes_any_frame_and_an_edited_file_is_read_again(write):
    assert bench.build_model(write(SMALL), workspace=".").head.strides == (8, 16)
    extra = "  - [-1, 1, Conv, [8, 3, 8]]\n  - [-1, 1, nn.Upsample, [None, 8]]\n  - [[-1, 3], 1, Concat, [1]]\n"
    model = bench.build_model(write(SMALL.replace("  - [[2, 3]", f"{extra}  - [[2, 6]")), 3).eval()
    assert model(torch.rand(1, 3, 96, 160))[0].shape[1:3] == (128 // 8, 256 // 8)


@given(st.text("ab .+/", max_size=12), st.lists(st.sampled_from(["p2", "own.gate", "diou-nms"]), max_size=3))
def test_any_path_is_told_from_its_changes(stem, changes):
    assert parts_of("+".join([f"{stem}.yaml", *changes])) == [f"{stem}.yaml", *changes]


scalars = (
    st.none() | st.booleans() | st.integers(-3, 9) | st.floats() | st.sampled_from(["nc", "anchors", "Conv", "(", ""])
)


@settings(max_examples=100)
@given(st.data(), st.recursive(scalars, lambda inner: st.lists(inner, max_size=3), max_leaves=4))
def test_any_value_anywhere_is_read_or_refused(data, value):
    content = holder = yaml.safe_load(WITH_ANCHORS)
    key = data.draw(st.sampled_from(sorted(content)))
    while isinstance(holder[key], list) and data.draw(st.integers(0, 3)):
        holder = holder[key]
        key = data.draw(st.integers(0, len(holder) - 1))
    holder[key] = value
    try:
        layers = parse(Source("model.yaml", yaml.safe_dump(content))).architecture.layers
    except bench.InputError as error:
        assert str(error).startswith("model.yaml")
    else:
        assert all(source < index for index, layer in enumerate(layers) for source in layer.sources)
