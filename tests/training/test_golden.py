"""If one of these fails, the same recipe now gives other weights. Raise ENGINE_VERSION, and add its entries."""

from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from bench.training.recipe import CHOICES
from bench.training.runs import ENGINE_VERSION
from bench.training.speedups import Speedups

CPU = torch.device("cpu")
RECIPE = {"epochs": 3, "nominal_batch": 8, "warmup_batches": 2, "warmup_epochs": 0}

# The last epoch's box, objectness and class loss in float32. Never edit an old entry.
LOSSES = {
    (5, "sgd"): (0.0828465, 0.00849905, 0.0190220),
    (5, "adam"): (0.0830983, 0.00834733, 0.0189087),
    (5, "adamw"): (0.0831484, 0.00834684, 0.0189310),
    (5, "musgd"): (0.0831710, 0.00834361, 0.0188878),
}
# Rounding in bfloat16 differs between CPUs, so what is pinned is which operations of a step run in it.
IN_BFLOAT16 = {
    5: {
        ("convolution", True): 52,
        ("convolution", False): 2,  # on maps smaller than their kernels
        ("silu", True): 51,
        ("atan", False): 6,
        ("binary_cross_entropy_with_logits", False): 6,
    }
}


@pytest.fixture
def data(tmp_path):
    (data := tmp_path / "data").mkdir()
    for index in range(10):
        picture = np.fromfunction(lambda y, x, c, n=index: (x * (3 + n) + y * y * (c + 1)) % 256, (72, 96, 3))
        Image.fromarray(picture.astype(np.uint8)).save(data / f"{index}.png")
        (data / f"{index}.txt").write_text(f"0 0.3 0.{index + 10} 0.2 0.2\n1 0.{index + 60} 0.6 0.3 0.5")
    return data


@pytest.mark.parametrize("optimiser", [each for each in CHOICES["optimiser"] if each != "auto"])
def test_golden_loss(make_job, data, optimiser):
    rates = {} if optimiser == "sgd" else {"lr": 0.0002, "warmup_bias_lr": 0, "weight_decay": 20}
    job = make_job(data=data, precision="full", optimiser=optimiser, **RECIPE, **rates)
    last = job.run(CPU, "").record["history"][-1]
    losses = last["box"], last["objectness"], last["class"]
    assert losses == pytest.approx(LOSSES[ENGINE_VERSION, optimiser], rel=2e-4)


def test_golden_precision(make_job, data):
    seen = Counter()

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            name = func.overloadpacket.__name__
            if name in ("convolution", "silu", "atan", "binary_cross_entropy_with_logits"):
                seen[name, args[0].dtype == torch.bfloat16] += 1
            return func(*args, **(kwargs or {}))

    trainer = make_job(data=data, **RECIPE).trainer(CPU, Speedups(CPU, torch.bfloat16))[0]
    batch = next(trainer.batches.epoch(0))
    with Watching():
        trainer.step(batch, 0)
    assert seen == IN_BFLOAT16[ENGINE_VERSION]
