"""The tuned path beside the plain one: loss and gradients on one real batch, with new weights and a run's.

python benchmarks/agreement.py DATASET RUN
"""

import sys
import tempfile
from dataclasses import replace

import torch
from timing import show

import bench
from bench.data.loading import load_for_training
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.runs import find_run
from bench.training.speedups import Speedups
from bench.workspace import Workspace


def measured(job, weights, speedups, image_type=torch.float32):
    """Each path renders the batch itself."""
    trainer = job.trainer(speedups.device, speedups)[0]
    trainer.model.load_state_dict(weights)
    images, targets = next(trainer.batches.epoch(1))
    for _ in range(2):  # the first call is never replayed
        trainer.optimiser.discard_gradients()
        terms = trainer.tuning.learn(images.to(image_type).float(), targets)
    return torch.stack(list(terms.values())), torch.cat([each.grad.flatten() for each in trainer.model.parameters()])


if __name__ == "__main__":
    device, run, rows = choose_device(), find_run(sys.argv[2]), []
    torch.backends.cudnn.allow_tf32 = False
    plain, tuned = Speedups(device), Speedups.tuned(device, recipe := run.recipe, training=True)
    paths = {
        "tuned, in float32": [replace(tuned, dtype=torch.float32)],
        "tuned, in bfloat16": [replace(tuned, dtype=torch.bfloat16)],
        "plain, in bfloat16": [replace(plain, dtype=torch.bfloat16)],
        "plain, with only the images rounded to bfloat16": [plain, torch.bfloat16],
    }
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(run.record["model"], load_for_training(sys.argv[1]), recipe, 0, Workspace(scratch))
        for when, model in {"new": job.trainer(device)[0].model, "trained": bench.load_model(run)}.items():
            loss, gradient = measured(job, model.state_dict(), plain)
            for name, path in paths.items():
                own_loss, own_gradient = measured(job, model.state_dict(), *path)
                apart = (own_loss / loss - 1).abs().max(), (own_gradient - gradient).norm() / gradient.norm()
                rows.append([when, name, *(f"{each:.1e}" for each in apart)])
    show("Relative to the plain path in float32", ["Weights", "Path", "Worst loss term", "Gradient"], rows)
