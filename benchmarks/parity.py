"""Compare our loss and gradients with the YOLOv5 package's, on the same weights and the same real batch.

    python benchmarks/parity.py DATASET

Needs `yolov5==7.0.14` beside bench, in an environment of its own. Exits 1 if anything differs by more than 1e-4.
"""

import sys
import tempfile

import torch
from peers import layers_in_running_order, prepare_yolov5, yolov5_file

from bench.data.loading import load_for_training
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.workspace import Workspace

TOLERANCE, SIZE, WARM_STEPS = 1e-4, 320, 10
CPU = torch.device("cpu")


def peer_model(name, classes, levels):
    """The package's model and loss, with the gains scaled as its training script scales them."""
    from yolov5.models.yolo import DetectionModel
    from yolov5.utils.loss import ComputeLoss

    layout = yolov5_file(f"models/{name.removesuffix('-p2')}.yaml")
    if name.endswith("-p2"):
        layout = yolov5_file("models/hub/yolov5-p2.yaml") | {
            key: layout[key] for key in ("depth_multiple", "width_multiple")
        }
    model = DetectionModel(layout, nc=classes).train()
    model.hyp = yolov5_file("data/hyps/hyp.scratch-low.yaml")
    model.hyp["box"] *= 3 / levels
    model.hyp["cls"] *= classes / 80 * 3 / levels
    model.hyp["obj"] *= (SIZE / 640) ** 2 * 3 / levels
    return model, ComputeLoss


def compare(name, dataset, workspace):
    job = Job(name, dataset, Recipe().with_values({"size": SIZE, "batch": 8}), 0, workspace)
    trainer, _ = job.trainer(CPU, Speedups(CPU))
    batches = trainer.batches.epoch(0)
    for step in range(WARM_STEPS):  # so that the weights are not merely the initial ones
        trainer.step(next(batches), step)
    ours, (images, targets) = trainer.model, next(batches)
    images = images.contiguous()

    peer, peer_loss = peer_model(name, len(dataset.classes), len(ours.head.strides))
    pairs = list(zip(layers_in_running_order(ours, images), layers_in_running_order(peer, images), strict=True))
    for layer, twin in pairs:
        twin.load_state_dict(layer.state_dict())
    peer.model[-1].anchors.copy_(ours.head.anchors / torch.tensor(ours.head.strides).view(-1, 1, 1))

    ours.zero_grad()
    loss = ours.loss(images, targets)
    loss.total.backward()
    real = targets[targets[:, 4] > 0]
    total, terms = peer_loss(peer)(peer(images), real / torch.tensor([1, 1, SIZE, SIZE, SIZE, SIZE]))
    total.backward()

    errors = {
        term: abs(float(loss.terms[term] / theirs) - 1)
        for term, theirs in zip(("box", "objectness", "class"), terms, strict=True)
    }
    errors["worst gradient"] = max(
        float((mine.grad - theirs.grad).norm() / theirs.grad.norm())
        for layer, twin in pairs
        for mine, theirs in zip(layer.parameters(), twin.parameters(), strict=True)
    )
    print(
        f"{name}, {len(real)} boxes, relative error:", ", ".join(f"{key} {error:.1e}" for key, error in errors.items())
    )
    return all(error <= TOLERANCE for error in errors.values())


if __name__ == "__main__":
    prepare_yolov5()
    with tempfile.TemporaryDirectory() as scratch:
        data = load_for_training(sys.argv[1], scratch)
        agreed = [compare(name, data, Workspace(scratch)) for name in ("yolov5n", "yolov5m", "yolov5s-p2")]
    sys.exit(0 if all(agreed) else 1)
