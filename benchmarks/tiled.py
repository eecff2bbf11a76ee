"""Tiled prediction of one scene, by bench or by sahi with the same weights in the YOLOv5 package's model.

    python benchmarks/tiled.py prepare|bench|sahi FOLDER [ARGUMENTS]

`speed.py` calls this. The last line holds the number of boxes and, with `warm`, the seconds of a second call.
"""

import json
import sys
import time
from pathlib import Path

TILE, GAP = 640, 128


def ours(folder, confidence):
    import bench

    settings = {"size": TILE, "confidence": confidence, "nms_iou": 0.45, "max_detections": 1000}
    return lambda: bench.predict(folder / "run", folder / "scene.jpg", None, settings, TILE, GAP).detections


def sahis(folder, confidence):
    import torch
    from peers import prepare_yolov5

    prepare_yolov5(with_sahi=True)
    from sahi.models.yolov5 import Yolov5DetectionModel
    from sahi.predict import get_sliced_prediction
    from yolov5.models.common import AutoShape

    class Batched(Yolov5DetectionModel):
        """Its wrapper of this model would take the tiles one by one."""

        perform_batch_inference = Yolov5DetectionModel.perform_inference

    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    network = AutoShape(torch.load(folder / "peer.pt", weights_only=False).fuse().eval(), verbose=False).to(device)
    network.amp, network.multi_label = on_gpu, True
    model = Batched(model=network, confidence_threshold=confidence, device=device, image_size=TILE)
    settings = {"perform_standard_pred": False, "verbose": 0, "batch_size": 32 if on_gpu else 2}
    scene = str(folder / "scene.jpg")
    return lambda: get_sliced_prediction(scene, model, TILE, TILE, *[GAP / TILE] * 2, **settings).object_prediction_list


def prepare(folder, data, side):
    """A scene pieced together from a dataset's images, the package's copy of `folder/run`, and a confidence.

    At that confidence there are as many boxes as objects, however short the training was.
    """
    import numpy as np
    import PIL.Image
    import torch
    from peers import copy_layers, prepare_yolov5, yolov5_file

    import bench
    from bench.data.pixels.images import decode

    dataset, scene = bench.load_dataset(data), PIL.Image.new("RGB", (side, side))
    width, height = dataset.image_sizes.min(axis=0).tolist()
    corners = [(left, top) for top in range(0, side, height) for left in range(0, side, width)]
    chosen = np.random.default_rng(0).integers(len(dataset.images), size=len(corners))
    for corner, index in zip(corners, chosen, strict=True):
        scene.paste(PIL.Image.fromarray(decode(dataset.images[index])), corner)
    scene.save(folder / "scene.jpg", quality=90)

    prepare_yolov5()
    from yolov5.models.yolo import DetectionModel

    model, name = bench.load_model(folder / "run"), json.loads((folder / "run/run.json").read_text())["model"]
    peer = DetectionModel(yolov5_file(f"models/{name}.yaml"), nc=len(dataset.classes))
    copy_layers(model, peer)
    peer.model[-1].anchors.copy_(model.head.anchors / peer.stride.view(-1, 1, 1))
    peer.names = dict(enumerate(dataset.classes))
    torch.save(peer, folder / "peer.pt")

    objects = np.bincount(dataset.boxes.image, minlength=len(dataset.images))[chosen].sum()
    return 0.999 * float(ours(folder, 0.0001)().score[:objects].min())


if __name__ == "__main__":
    what, folder, *more = sys.argv[1:]
    if what == "prepare":
        print(f"\n{prepare(Path(folder), more[0], int(more[1]))}")
    else:
        predict = {"bench": ours, "sahi": sahis}[what](Path(folder), float(more[0]))
        boxes, start = len(predict()), time.perf_counter()
        if "warm" in more:
            predict()
        print(f"\n{json.dumps([boxes, time.perf_counter() - start])}")
