"""How long a model takes to predict, on this machine."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.errors import InputError
from bench.models.cost import check_scale
from bench.models.detector import Detector
from bench.models.settings import PredictionSettings
from bench.papers.building import build_model
from bench.training.devices import choose_device, hardware
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.training.speedups.predictor import Predictor
from bench.workspace import Location

WARM_UP, ROUNDS, SECONDS = 5, range(10, 200), 1.0
FOR_LOOKING = PredictionSettings(confidence=0.25, nms_iou=0.45, max_detections=1000)


@dataclass(frozen=True)
class Latency:
    median_ms: float  # for one batch
    quartiles_ms: tuple[float, float]
    fps: float
    batch: int
    precision: str
    hardware: str
    nms: bool  # whether decoding and NMS are included
    warm_up: int
    rounds: int


def latency(
    model: str,
    classes: int = 80,
    size: int = 640,
    batch: int = 1,
    precision: str = "mixed",
    nms: bool = False,
    device: str = "auto",
    *,
    width: float | None = None,
    depth: float | None = None,
    options: Mapping[str, Any] | None = None,
    workspace: Location | None = None,
) -> Latency:
    """Of an untrained model, on noise. It finds little there, so `nms` adds less than it would in use."""
    check_scale(classes, size)
    recipe = Recipe().with_values({"batch": batch, "precision": precision})
    chosen = choose_device(device)
    built = build_model(model, classes, width, depth, size, options, workspace=workspace)
    try:
        return time_model(Predictor(built, chosen, recipe, {}), torch.rand(batch, 3, size, size), nms)
    except torch.OutOfMemoryError:
        raise InputError(f"A batch of {batch} does not fit on {chosen}.") from None


def time_model(predictor: Predictor, images: Tensor, nms: bool) -> Latency:
    """As `predict` runs it, from images that are on the device already, for a second within the limits of ROUNDS."""
    return predictor.run(partial(_timed, predictor.model, images, nms))


@torch.no_grad()
def _timed(model: Detector, images: Tensor, nms: bool, speedups: Speedups) -> Latency:
    device = speedups.device
    images = speedups.arrange(images.to(device))
    times: list[float] = []
    with speedups.autocast():
        while _needs_more(times):
            start = time.perf_counter()
            if nms:
                model.predict(images, FOR_LOOKING)
            else:
                model(images)
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            times.append(time.perf_counter() - start)
    low, median, high = (1000 * np.quantile(times[WARM_UP:], [0.25, 0.5, 0.75])).tolist()
    return Latency(
        median_ms=median,
        quartiles_ms=(low, high),
        fps=1000 * len(images) / median,
        batch=len(images),
        precision=speedups.precision,
        hardware=hardware(device),
        nms=nms,
        warm_up=WARM_UP,
        rounds=len(times) - WARM_UP,
    )


def _needs_more(times: list[float]) -> bool:
    timed = times[WARM_UP:]
    return len(timed) < ROUNDS.start or (sum(timed) < SECONDS and len(timed) < ROUNDS.stop)
