"""Compare our boxes on real images with the YOLOv5 package's, from one trained checkpoint.

    python benchmarks/real_boxes.py CHECKPOINT.pt IMAGES [MODEL ...]

Both sides read the image files themselves, and resize, pad, decode and suppress as they do in validation.
Needs `yolov5==7.0.14`. Exits 1 if a box of either side has no twin within 0.01 px and 1e-4 in score.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from peers import prepare_yolov5

import bench
from bench.boxes import xywh_to_xyxy
from bench.data.pixels.cache import resized
from bench.data.pixels.images import describe
from bench.models.settings import PredictionSettings
from bench.training.inference import detect
from bench.training.speedups import Speedups

SIZE, IMAGES = 640, 12
SETTINGS = PredictionSettings(confidence=0.01, nms_iou=0.6, max_detections=300)
PIXELS, SCORE = 0.01, 1e-4


@torch.no_grad()
def their_boxes(peer, path, scratch):
    """From a folder of this image alone, since the package pads an image to fit the others of its batch."""
    from yolov5.utils.dataloaders import create_dataloader
    from yolov5.utils.general import non_max_suppression, scale_boxes

    folder = Path(tempfile.mkdtemp(dir=scratch), "images")
    folder.mkdir()
    shutil.copy(path, folder)
    loader, _ = create_dataloader(str(folder), SIZE, 1, 32, pad=0.5, rect=True, workers=0)
    pixels, _, _, [(shape, ratio_and_margin)] = next(iter(loader))
    limits = {"multi_label": True, "max_det": SETTINGS.max_detections}
    # In float32, the package's NMS rounds the corners, and so decides an IoU within 1e-5 of the threshold by chance.
    decoded = peer(pixels / 255)[0].double()
    (rows,) = non_max_suppression(decoded, SETTINGS.confidence, SETTINGS.nms_iou, **limits)
    scale_boxes(pixels.shape[2:], rows[:, :4], shape, ratio_and_margin)
    return rows.numpy()


def our_boxes(model, path):
    image = describe(path)
    sizes = np.array([(image.width, image.height)])
    speedups = Speedups(torch.device("cpu"))
    found = detect(model, lambda _: resized([image], SIZE, smooth=True), sizes, SIZE, SETTINGS, speedups)
    return np.column_stack([xywh_to_xyxy(found.xywh), found.score, found.label])


def errors_to_nearest(rows, others):
    """For each box, how far its corners and its score are from those of the nearest box of its class."""
    apart = np.abs(rows[:, None, :4] - others[None, :, :4]).max(axis=2)
    apart[rows[:, None, 5] != others[None, :, 5]] = np.inf
    return np.column_stack([apart.min(axis=1), np.abs(rows[:, 4] - others[apart.argmin(axis=1), 4])])


def agrees(name, checkpoint, classes, theirs, scratch):
    model = bench.build_model(name, classes).eval()
    bench.load_weights(model, checkpoint, scratch)
    pairs = [(our_boxes(model, path), rows) for path, rows in theirs.items()]
    counts = [sum(map(len, side)) for side in zip(*pairs, strict=True)]
    both_ways = [errors_to_nearest(*each) for pair in pairs if all(map(len, pair)) for each in (pair, pair[::-1])]
    pixels, score = np.concatenate(both_ways).max(axis=0)
    print(
        f"{name}: {counts[0]:,} boxes on {len(pairs)} images, and the package's {counts[1]:,}; "
        f"corners within {pixels:.1e} px, scores within {score:.1e}"
    )
    return all(len(ours) == len(rows) for ours, rows in pairs) and pixels <= PIXELS and score <= SCORE


if __name__ == "__main__":
    prepare_yolov5()
    from yolov5.models.experimental import attempt_load

    checkpoint, folder, *models = sys.argv[1:]
    peer = attempt_load(checkpoint, "cpu")
    paths = sorted(Path(folder).rglob("*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        theirs = {path: their_boxes(peer, path, scratch) for path in paths[:: max(1, len(paths) // IMAGES)][:IMAGES]}
        agreed = [agrees(name, checkpoint, peer.yaml["nc"], theirs, scratch) for name in models or ["yolov5n"]]
    sys.exit(0 if all(agreed) else 1)
