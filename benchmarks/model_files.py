"""Build every detection model file of both packages, with each package and with bench, and compare them.

    python benchmarks/model_files.py [PART_OF_A_NAME]

At every scale, the parameters are counted. At the smallest, the package saves a checkpoint, bench loads it, and the
outputs are compared in float64. So are those of bench's named YOLOv8 and YOLO11.
Needs `yolov5==7.0.14` and `ultralytics`. Exits 1 if a count differs, or an output by more than 1e-4.
"""

import logging
import multiprocessing
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from peers import prepare_yolov5

from bench.papers.building import build_model
from bench.training.weights.start import load_weights

TOLERANCE = 1e-4
NARROW = {"depth_multiple": 0.33, "width_multiple": 0.25}
SHARED = {
    "Conv",
    "DWConv",
    "Focus",
    "Bottleneck",
    "C3",
    "C2",
    "C2f",
    "C3k2",
    "C2PSA",
    "SPPF",
    "SPP",
    "Concat",
    "Detect",
}
NAMED = {"yolov8n": "v8/yolov8n", "yolov8m": "v8/yolov8m", "yolov8s+p2": "v8/yolov8s-p2"}
NAMED |= {"yolo11n": "11/yolo11n", "yolo11m": "11/yolo11m"}

# Arguments that none of the packages' own files gives.
UNUSUAL = """
nc: 3
activation: nn.Hardswish()
depth_multiple: 0.5
width_multiple: 0.3
backbone:
  - [-1, 1, Focus, [64, 5, 2]]
  - [-1, 1, Conv, [64, [1, 3], 1, None, 1, 1, False]]
  - [-1, 1, Conv, [64, 3, 1, None, 4, 2]]
  - [-1, 1, DWConv, [128, 3, 2]]
  - [-1, 5, C3, [128, False, 2, 0.25]]
  - [-1, 4, Bottleneck, [128, True, 2]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 1, SPP, [128, [3, 7]]]
  - [-1, 1, SPPF, [200, 3]]
  - [-1, 1, nn.BatchNorm2d, []]
"""
UNUSUAL_YOLOV5 = """  - [-1, 1, Conv, [32, 1, 1, None, 1, 1, nn.ReLU6()]]
anchors: [[4, 5, 8, 9, 12, 20, 30, 22], [30, 61, 62, 45, 59, 119, 90, 90]]
head: [[[5, 10], 1, Detect, [nc, anchors]]]
"""
UNUSUAL_ULTRALYTICS = """  - [-1, 3, C2, [256, False, 2, 0.25]]
  - [-1, 3, C2f, [256, True, 2, 0.75]]
  - [-1, 3, C3k2, [256, True, 0.25]]
  - [-1, 3, C2PSA, [256, 0.8]]
head: [[[5, 13], 1, Detect, [nc]]]
"""


def peer_model(package, path):
    return Yolov5Model(str(path)) if package == "yolov5" else UltralyticsModel(str(path), verbose=False)


def saved(peer, path):
    """With statistics of some data, in half precision, as the packages' training saves it."""
    for layer in peer.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        peer.train()(torch.rand(2, 3, 256, 256))
    torch.save({"epoch": -1, "model": peer.half(), "ema": None}, path)
    return path


@torch.no_grad()
def output_error(package, path, name, scratch):
    """The largest of any logit, score, anchor or stride."""
    peer = peer_model(package, path)
    model = build_model(name, peer.yaml["nc"]).eval()
    share = load_weights(model, saved(peer, scratch / "peer.pt"), scratch).share
    images = torch.rand(1, 3, 128, 256, dtype=torch.float64)
    peer, model = peer.double().eval(), model.double()
    decoded, raw = peer(images)
    outputs = model(images)
    if package == "yolov5":
        pairs = [(ours.permute(0, 3, 1, 2, 4), theirs) for ours, theirs in zip(outputs, raw, strict=True)]
        if isinstance(peer.yaml["anchors"], list):  # a count stands for placeholders, which auto-anchor replaces
            pairs.append((model.head.anchors / peer.stride.view(-1, 1, 1), peer.model[-1].anchors))
    else:
        logits = torch.cat([output.flatten(1, 3) for output in outputs], dim=1).mT
        pairs = [(logits, torch.cat([raw["boxes"], raw["scores"]], dim=1))]
        pairs.append((model.head.predict(outputs)[1].mT, decoded[:, 4:]))
    pairs.append((torch.tensor(model.head.strides), peer.stride))
    return max((ours - theirs).abs().max().item() for ours, theirs in pairs) if share == 1 else float("inf")


def parameters(model):
    return sum(each.numel() for each in model.parameters())


def agrees(package, path, scratch):
    content = yaml.safe_load(path.read_text())
    version, dash, rest = path.stem.partition("-")
    scaled = [path.with_stem(f"{version}{letter}{dash}{rest}") for letter in content.get("scales", ())] or [path]
    counts = [
        (parameters(build_model(str(each), content["nc"])), parameters(peer_model(package, each))) for each in scaled
    ]

    smallest = scaled[0]
    if content.get("width_multiple", 0) > NARROW["width_multiple"] and path.parent != scratch:
        smallest = scratch / "narrow.yaml"
        smallest.write_text(yaml.safe_dump(content | NARROW))
    error = output_error(package, smallest, str(smallest), scratch)
    shown = ", ".join(f"{ours:,}" if ours == theirs else f"{ours:,} AGAINST {theirs:,}" for ours, theirs in counts)
    print(f"{package} {path.name}: {shown}; outputs within {error:.0e}", flush=True)
    return all(ours == theirs for ours, theirs in counts) and error <= TOLERANCE


def has_only_shared_modules(path):
    content = yaml.safe_load(path.read_text())
    modules = {row[2] for row in content.get("backbone", []) + content.get("head", [])}
    return "Detect" in modules and all(name in SHARED or name.startswith("nn.") for name in modules)


def apart(function, *arguments):
    """In a process of its own, since a file's activation stays with a package for every model after it."""
    with multiprocessing.Pool(1) as pool:
        return pool.apply(function, arguments)


def main(wanted, scratch):
    folders = {"yolov5": Path(files("yolov5"), "models"), "ultralytics": Path(files("ultralytics"), "cfg", "models")}
    results = []
    for (package, folder), unusual in zip(folders.items(), (UNUSUAL_YOLOV5, UNUSUAL_ULTRALYTICS), strict=True):
        for path in sorted(folder.rglob("*.yaml")):
            if wanted in f"{package} {path.name}" and has_only_shared_modules(path) and "yolo26" not in path.name:
                results.append(apart(agrees, package, path, scratch))
        if wanted in f"{package} unusual.yaml":
            (scratch / "unusual.yaml").write_text(UNUSUAL + unusual)
            results.append(apart(agrees, package, scratch / "unusual.yaml", scratch))
    for name, file in NAMED.items():
        if wanted in f"named {name}":
            error = output_error("ultralytics", folders["ultralytics"] / f"{file}.yaml", name, scratch)
            print(f"named {name}: outputs within {error:.0e}", flush=True)
            results.append(error <= TOLERANCE)
    print(f"{sum(results)} of {len(results)} agree.")
    return all(results)


if __name__ == "__main__":
    prepare_yolov5()
    from ultralytics.nn.tasks import DetectionModel as UltralyticsModel
    from yolov5.models.yolo import DetectionModel as Yolov5Model

    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main("".join(sys.argv[1:]), Path(folder)) else 1)
