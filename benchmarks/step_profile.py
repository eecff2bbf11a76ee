"""Where a run's time goes on a GPU: its start, each epoch and validation, and the kernels of a step.

python benchmarks/step_profile.py DATASET MODEL [KEY=VALUE ...]
"""

import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager

import torch
import yaml
from timing import show

from bench.data.loading import load_for_training
from bench.data.pixels.cache import cached
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace

# The first that matches a kernel's name is its kind.
KINDS = {
    "BatchNorm and SiLU": r"batch_norm|bn_|silu|^_(sum_|statistics|activate|input_gradient)",
    "convolutions": r"cudnn|cutlass|xmma|gemm|nvjet|convolve|[dw]grad|nhwc(Add|To)",
    "augmentation": r"^_render|indexSelect|gather",
    "pooling and upsampling": r"pool|upsample",
    "optimiser": r"multi_tensor",
    "copies and concatenations": r"copy|Memcpy|CatArray",
    "compiled": r"^triton_",
    "other": "",
}


@contextmanager
def clocked(name):
    start = time.perf_counter()
    yield
    torch.cuda.synchronize()
    print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def kernels_of_an_epoch(trainer, epoch):
    """Each kernel's ms and launches in a step."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        trainer.train_epoch(epoch)
    steps = len(trainer.batches)
    used = (each for each in profiler.key_averages() if each.self_device_time_total)
    return {each.key: (each.self_device_time_total / 1000 / steps, each.count / steps) for each in used}


def show_kernels(kernels, most=12):
    by_kind = Counter()
    for name, (ms, _) in kernels.items():
        by_kind[next(kind for kind, pattern in KINDS.items() if re.search(pattern, name))] += ms
    rows = [[kind, f"{ms:.2f}"] for kind, ms in by_kind.most_common()]
    show(f"A step's kernels take {by_kind.total():.2f} ms", ["Kind", "ms"], rows)
    slowest = sorted(kernels.items(), key=lambda item: item[1], reverse=True)[:most]
    rows = [[name[:170], f"{ms:.2f}", f"{launches:.0f}"] for name, (ms, launches) in slowest]
    show("The slowest", ["Kernel", "ms", "Launches"], rows)


def profile(job, most=12):
    val = job.dataset.split("val")
    pixels = cached(val, job.recipe.plan.size, smooth=True, folder=job.workspace.cache)
    with clocked("Start, with decoding and proofs"):
        trainer, _ = job.trainer(choose_device("cuda"))
    for epoch, name in enumerate(["First epoch", "Second epoch", "Third, streamed", "Fourth", "Fifth, resident"]):
        if epoch == 3:
            with clocked("Moving the images"):
                trainer.tuning.adapt(1, job.model)
        with clocked(f"{name}, of {len(trainer.batches)} steps"):
            trainer.train_epoch(epoch)
        with clocked("  validation"):
            trainer.validate(val, pixels)
    print(trainer.tuning.to_json())
    show_kernels(kernels_of_an_epoch(trainer, 5), most)
    return trainer


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    data, model, *settings = sys.argv[1:]
    values = {key: yaml.safe_load(value) for key, value in (each.split("=") for each in settings)}
    with tempfile.TemporaryDirectory() as scratch:
        profile(Job(model, load_for_training(data), Recipe().with_values(values), 0, Workspace(scratch)))
