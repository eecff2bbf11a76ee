"""Training batches, from the decoded cache to the device."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.data.cache import PixelCache
from bench.data.dataset import Dataset
from bench.training import mosaic
from bench.training.recipe import Recipe
from bench.training.render import render, rotate

# Data draws from streams of its own, so that every row of a table sees the same batches.
DATA_STREAM, ANCHOR_STREAM, MODEL_STREAM = 1, 2, 3


class Batch(NamedTuple):
    images: Tensor
    targets: Tensor


def padded(targets: np.ndarray) -> np.ndarray:
    """The targets with rows of zeros up to 128, 512, 2048 and so on, so that a run meets only a few shapes."""
    capacity = 128
    while capacity < len(targets):
        capacity *= 4
    return np.pad(targets, ((0, capacity - len(targets)), (0, 0)))


class Batches:
    """An epoch's batches depend on the seed and the epoch alone, wherever the pixels are kept."""

    def __init__(self, dataset: Dataset, cache: PixelCache, recipe: Recipe, seed: int, device: torch.device) -> None:
        self.cache, self.recipe, self.seed, self.device = cache, recipe, seed, device
        self.labels = mosaic.Labels.of(dataset, cache.sizes)
        self.render = render
        self.resident: Tensor | None = None
        if device.type == "cpu":
            self.keep_on_device()

    def __len__(self) -> int:
        return math.ceil(len(self.cache.sizes) / self.recipe.plan.batch)

    def keep_on_device(self) -> None:
        """Stop streaming. On a CPU this copies nothing: the tensor is the memory-mapped file."""
        with warnings.catch_warnings(action="ignore"):  # that the map is read-only; nothing writes to it
            self.resident = torch.from_numpy(self.cache.pixels).to(self.device)

    def epoch(self, epoch: int) -> Iterator[Batch]:
        plan, sizes = self.recipe.plan, self.cache.sizes
        rng = np.random.default_rng([self.seed, DATA_STREAM, epoch])
        groups = np.split(rng.permutation(len(sizes)), range(plan.batch, len(sizes), plan.batch))
        layouts = (mosaic.draw(samples, sizes, plan.size, self.recipe.augmentation, rng) for samples in groups)
        # The host prepares one batch ahead, while the device works on the last.
        with ThreadPoolExecutor(1, initializer=self._join_device) as host:
            ahead = host.submit(self._stage, next(layouts))
            for layout in layouts:
                ready, ahead = ahead.result(), host.submit(self._stage, layout)
                yield self._finish(ready)
            yield self._finish(ahead.result())

    def _join_device(self) -> None:
        """A new thread starts on the first GPU, and pinning memory would claim some of that one's."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)

    def _stage(self, layout: mosaic.Layout) -> list[Tensor | None]:
        targets = padded(mosaic.place_boxes(layout, self.labels, self.recipe.plan.size))
        pixels, starts = (
            (None, self.cache.starts[layout.tiles]) if self.resident is not None else self._pack(layout.tiles)
        )
        tensors = (torch.from_numpy(array) for array in (starts, targets, *layout))
        return [pixels, *(tensor.pin_memory() if self.device.type == "cuda" else tensor for tensor in tensors)]

    def _pack(self, tiles: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The batch's images as a small cache of their own, of the same shape every time."""
        room = int(np.diff(self.cache.starts).max())
        starts = 1 + room * np.arange(tiles.size)
        packed = torch.empty(1 + room * tiles.size, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        pixels = packed.numpy()
        pixels[0] = self.cache.pixels[0]
        for start, tile in zip(starts, tiles.ravel(), strict=True):
            picture = self.cache[tile].reshape(-1, 3)
            pixels[start : start + len(picture)] = picture
        return packed, starts.reshape(tiles.shape)

    def _finish(self, staged: list[Tensor | None]) -> Batch:
        tensors = (self.resident if each is None else each for each in staged)
        pixels, starts, targets, *layout = (
            each.to(self.device, non_blocking=True) for each in tensors if each is not None
        )
        drawn = mosaic.Layout(*layout)
        images = self.render(pixels, starts, drawn, self.recipe.plan.size)
        return Batch(rotate(images, drawn.angle) if self.recipe.augmentation.rotate else images, targets)
