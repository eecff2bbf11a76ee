"""Save models with the YOLOv5 package, load the files with bench, and compare the raw outputs.

    python benchmarks/checkpoints.py [TRAINED.pt MODEL]

The package no longer has v5.0's layout, so that one is made from the present by the changes in its description.
Needs `yolov5==7.0.14`. Exits 1 if any output is more than 1e-4 off.
"""

import sys
import tempfile
from pathlib import Path

import torch
from peers import prepare_yolov5, yolov5_file

import bench


def as_v5(layout):
    backbone = layout["backbone"]
    backbone[0], backbone[4][1] = [-1, 1, "Focus", [64, 3]], 9
    backbone[8:] = [[-1, 1, "SPP", [1024, [5, 9, 13]]], [-1, 3, "C3", [1024, False]]]
    return layout


def saved(layout, path):
    """With statistics of some data, in half precision, as the package's training saves it."""
    model = DetectionModel(layout)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model(torch.rand(4, 3, 256, 256))
    torch.save({"epoch": -1, "model": model.half(), "ema": None}, path)
    return path


@torch.no_grad()
def largest_error(path, name, scratch):
    peer, images = torch.load(path, "cpu", weights_only=False)["model"].double().eval(), torch.rand(2, 3, 192, 256)
    model = bench.build_model(name, peer.yaml["nc"]).eval()
    share = bench.load_weights(model, path, scratch).share
    pairs = zip(model.double()(images.double()), peer(images.double())[1], strict=True)
    error = max((ours.permute(0, 3, 1, 2, 4) - theirs).abs().max().item() for ours, theirs in pairs)
    print(f"{name}: {share:.1%} of the parameters loaded; outputs within {error:.1e}, in float64")
    return error


if __name__ == "__main__":
    prepare_yolov5()
    from yolov5.models.yolo import DetectionModel

    layouts = {
        "yolov5m": yolov5_file("models/yolov5m.yaml"),
        "yolov5s-p2": yolov5_file("models/hub/yolov5-p2.yaml") | {"depth_multiple": 0.33, "width_multiple": 0.5},
        "yolov5m-v5.0": as_v5(yolov5_file("models/yolov5m.yaml")),
    }
    with tempfile.TemporaryDirectory() as scratch:
        files = [(saved(layout, Path(scratch, f"{name}.pt")), name) for name, layout in layouts.items()]
        errors = [largest_error(*each, scratch) for each in files + [sys.argv[1:]] * (len(sys.argv) > 1)]
    theirs = sum(each.numel() for each in DetectionModel(yolov5_file("models/hub/yolov3.yaml")).parameters())
    print(f"yolov3: {bench.cost('yolov3', size=64).params:,} parameters, and the package's {theirs:,}")
    sys.exit(max(errors) > 1e-4)
