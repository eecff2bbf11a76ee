"""Compare our YOLOv8 and YOLO11 with ultralytics', on the same weights and the same real batch.

    python benchmarks/parity_v8.py DATASET [MODEL ...]

Needs `ultralytics` beside bench, in an environment of its own. Exits 1 if anything differs by more than 1e-4.
"""

import sys
import tempfile

import torch
from peers import layers_in_running_order, prepare_ultralytics
from torch import nn

from bench.data.loading import load_for_training
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.workspace import Workspace

TOLERANCE, SIZE, WARM_STEPS = 1e-4, 320, 10
CPU = torch.device("cpu")
RECIPE = {"size": SIZE, "batch": 4, "nominal_batch": 4, "optimiser": "adamw", "lr": 0.002, "warmup_epochs": 0}


def peer_model(name, classes):
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(f"{name.replace('+', '-')}.yaml", nc=classes, verbose=False)
    model.args = get_cfg()
    return model


def paired_layers(ours, peer, images):
    """The heads run their branches in different orders, so those are paired by kind."""

    def in_order(model, head, branches):
        in_head = set(head.modules())
        body = [layer for layer in layers_in_running_order(model.eval(), images) if layer not in in_head]
        return body + [each for own in branches for each in own.modules() if type(each) in (nn.Conv2d, nn.BatchNorm2d)]

    own = in_order(ours, ours.head, [ours.head.box, ours.head.classes])
    theirs = in_order(peer, peer.model[-1], [peer.model[-1].cv2, peer.model[-1].cv3])
    return list(zip(own, theirs, strict=True))


def relative(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


def output_errors(ours, peer, images):
    with torch.no_grad():
        corners, scores = ours.head.predict(ours.eval()(images))
        theirs = peer.eval()(images)[0].mT
    boxes = torch.cat([(corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]], dim=2)
    return {"boxes": relative(boxes, theirs[..., :4]), "scores": relative(scores, theirs[..., 4:])}


def training_errors(ours, peer, pairs, images, targets):
    ours.train().zero_grad()
    loss = ours.loss(images, targets)
    loss.total.backward()
    real = targets[targets[:, 4] > 0]
    batch = {"img": images, "batch_idx": real[:, 0], "cls": real[:, 1:2], "bboxes": real[:, 2:] / SIZE}
    terms = peer.train().loss(batch)[0]
    terms.sum().backward()

    theirs = dict(zip(("box", "class", "dfl"), terms.detach() / len(images), strict=True))
    errors = {name: relative(loss.terms[name], term) for name, term in theirs.items()}
    gradients = [
        (mine.grad, twins.grad)
        for layer, twin in pairs
        for mine, twins in zip(layer.parameters(), twin.parameters(), strict=True)
    ]
    # A bias that a BatchNorm follows has a gradient of zero, but for rounding.
    least = 1e-5 * max(twins.norm() for _, twins in gradients)
    errors["worst gradient"] = max(
        float((mine - twins).norm() / twins.norm()) for mine, twins in gradients if twins.norm() > least
    )
    errors["all gradients"] = relative(
        *(torch.cat([each.flatten() for each in own]) for own in zip(*gradients, strict=True))
    )
    return errors


def compare(name, dataset, workspace):
    trainer, _ = Job(name, dataset, Recipe().with_values(RECIPE), 0, workspace).trainer(CPU, Speedups(CPU))
    batches = trainer.batches.epoch(0)
    for step in range(WARM_STEPS):  # so that the weights are not merely the initial ones
        trainer.step(next(batches), step)
    ours, (images, targets) = trainer.model, next(batches)
    images = images.contiguous()

    for layer in ours.modules():  # or its running statistics would be so far off that no output depends on the image
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    ours(images)

    peer = peer_model(name, len(dataset.classes))
    pairs = paired_layers(ours, peer, images)
    for layer, twin in pairs:
        twin.load_state_dict(layer.state_dict())
    errors = output_errors(ours, peer, images) | training_errors(ours, peer, pairs, images, targets)
    listed = ", ".join(f"{key} {error:.1e}" for key, error in errors.items())
    print(f"{name}, {int((targets[:, 4] > 0).sum())} boxes, relative error: {listed}", flush=True)
    return all(error <= TOLERANCE for error in errors.values())


if __name__ == "__main__":
    prepare_ultralytics()
    with tempfile.TemporaryDirectory() as scratch:
        data = load_for_training(sys.argv[1], scratch)
        names = sys.argv[2:] or ["yolov8n", "yolov8n+p2", "yolov8m", "yolo11n", "yolo11m"]
        agreed = [compare(name, data, Workspace(scratch)) for name in names]
    sys.exit(0 if all(agreed) else 1)
