"""Let the YOLOv5 package train, then feed its starting weights and its batches to our loop, and compare the weights.

    python benchmarks/replay.py DATASET

This checks what one batch cannot: warm-up, accumulation, clipping, decay and the schedule. The rates are made tiny,
because at the usual ones rounding errors grow until any two runs part. Needs `yolov5==7.0.14` and an `Arial.ttf` in
`$YOLOV5_CONFIG_DIR`.
"""

import copy
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import torch
import yaml
from peers import layers_in_running_order, prepare_yolov5, yolov5_file

import bench
from bench.data.loading import load_for_training
from bench.training.batches import Batch
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace

SIZE, BATCH, EPOCHS, LR = 128, 4, 9, 1e-6


def train_peer(folder):
    """The package's first and last model, and every batch that it saw."""
    import yolov5.train
    from yolov5.models.yolo import DetectionModel
    from yolov5.utils.loss import ComputeLoss

    models, images, targets, compute = [], [], [], ComputeLoss.__call__

    def see_images(model, inputs):
        if isinstance(model, DetectionModel) and model.training and hasattr(model, "hyp"):
            models[:] = models or [copy.deepcopy(model), model]
            images.append(inputs[0].clone())

    def see_targets(self, outputs, labels):
        if outputs[0].requires_grad:
            targets.append(labels * torch.tensor([1, 1, SIZE, SIZE, SIZE, SIZE]))
        return compute(self, outputs, labels)

    ComputeLoss.__call__ = see_targets
    settings = yolov5_file("data/hyps/hyp.scratch-low.yaml") | {"lr0": LR, "warmup_bias_lr": 10 * LR}
    (folder / "hyp").write_text(yaml.safe_dump(settings))
    config = yaml.safe_load((folder / "data.yaml").read_text())
    (folder / "data.yaml").write_text(yaml.safe_dump(config | {"path": str(folder), "nc": len(config["names"])}))
    with torch.nn.modules.module.register_module_forward_pre_hook(see_images):
        yolov5.train.run(
            **{"data": str(folder / "data.yaml"), "cfg": str(files("yolov5") / "models/yolov5n.yaml"), "weights": ""},
            **{"hyp": str(folder / "hyp"), "epochs": EPOCHS, "batch_size": BATCH, "imgsz": SIZE, "device": "cpu"},
            **{"workers": 0, "noautoanchor": True, "noplots": True, "project": str(folder.parent / "peer")},
        )
    return *models, [Batch(*pair) for pair in zip(images, targets, strict=True)]


def weights(layers):
    return torch.cat([parameter.detach().flatten() for layer in layers for parameter in layer.parameters()])


if __name__ == "__main__":
    prepare_yolov5()
    with tempfile.TemporaryDirectory() as scratch:
        folder = bench.export_data(sys.argv[1], Path(scratch) / "data", "yolo", workspace=scratch)
        for kind in ("images", "labels"):
            for split, count in (("train", 50), ("val", 4), ("test", 1)):
                for path in sorted((folder / kind / split).glob("*"))[count:]:
                    path.unlink()
        values = {
            "size": SIZE,
            "batch": BATCH,
            "epochs": EPOCHS,
            "lr": LR,
            "warmup_bias_lr": 10 * LR,
            "auto_anchor": False,
            "precision": "full",
            "compile": "off",
        }
        job = Job("yolov5n", load_for_training(folder), Recipe().with_values(values), 0, Workspace(scratch))
        first, last, batches = train_peer(folder)
        start, end = (layers_in_running_order(model, batches[0].images) for model in (first, last))

        trainer, _ = job.trainer(torch.device("cpu"))
        ours = layers_in_running_order(trainer.model, batches[0].images)
        for layer, twin in zip(ours, start, strict=True):
            layer.load_state_dict(twin.state_dict())
        trainer.batches.epoch = lambda epoch: iter(batches[epoch * len(trainer.batches) :])
        for epoch in range(EPOCHS):
            trainer.train_epoch(epoch)
        error = (weights(ours) - weights(end)).norm() / (weights(end) - weights(start)).norm()
        print(f"After {len(batches)} batches, the weights differ by {error:.2%} of how far they moved.")
