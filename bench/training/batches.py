"""Training batches, from the decoded cache to the device."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.data.cache import GREY, PixelCache
from bench.data.dataset import Dataset
from bench.training import mosaic
from bench.training.prefetch import ahead, pixel_buffer
from bench.training.recipe import Recipe
from bench.training.render import render, rotate

# Data draws from streams of its own, so that every row of a table sees the same batches.
DATA_STREAM, ANCHOR_STREAM, MODEL_STREAM = 1, 2, 3
PIXELS_AT_ONCE = 2**24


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
        self._areas = np.diff(cache.starts)
        self.render = render
        self.resident: Tensor | None = None

    def __len__(self) -> int:
        return math.ceil(len(self.cache.sizes) / self.recipe.plan.batch)

    def keep_on_device(self) -> None:
        """Stop streaming. The pixels go over in parts, since the host may have less memory than the device."""
        resident = torch.empty(int(self.cache.starts[-1]), 3, dtype=torch.uint8, device=self.device)
        for index, part in enumerate(resident.split(PIXELS_AT_ONCE)):
            pixels = self.cache.read_into(np.empty(part.shape, np.uint8), index * PIXELS_AT_ONCE)
            part.copy_(torch.from_numpy(pixels))
        self.resident = resident

    def epoch(self, epoch: int) -> Iterator[Batch]:
        plan, sizes = self.recipe.plan, self.cache.sizes
        rng = np.random.default_rng([self.seed, DATA_STREAM, epoch])
        groups = np.split(rng.permutation(len(sizes)), range(plan.batch, len(sizes), plan.batch))
        layouts = (mosaic.draw(samples, sizes, plan.size, self.recipe.augmentation, rng) for samples in groups)
        return map(self._finish, ahead(self._stage, ((each, self._room(each)) for each in layouts), self.device))

    def _room(self, layout: mosaic.Layout) -> Tensor | None:
        """For a streamed batch's images, of the same shape every time. Only this thread keeps the memory it frees."""
        if self.resident is not None:
            return None
        return pixel_buffer((1 + int(self._areas.max()) * layout.tiles.size, 3), self.device)

    def _stage(self, layout: mosaic.Layout, room: Tensor | None) -> list[Tensor | None]:
        targets = padded(mosaic.place_boxes(layout, self.labels, self.recipe.plan.size))
        starts = self.cache.starts[layout.tiles] if room is None else self._pack(layout.tiles, room.numpy())
        tensors = (torch.from_numpy(array) for array in (starts, targets, *layout))
        return [room, *(tensor.pin_memory() if self.device.type == "cuda" else tensor for tensor in tensors)]

    def _pack(self, tiles: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """Lay the batch's images out as a small cache of their own, and return where each starts."""
        distinct, place = np.unique(tiles, return_inverse=True)
        starts = np.cumsum([1, *self._areas[distinct]])
        pixels[0] = GREY
        for tile, (start, end) in zip(distinct, pairwise(starts), strict=True):
            self.cache.read_into(pixels[start:end], self.cache.starts[tile])
        return starts[place].reshape(tiles.shape)

    def _finish(self, staged: list[Tensor | None]) -> Batch:
        tensors = (self.resident if each is None else each for each in staged)
        pixels, starts, targets, *layout = (
            each.to(self.device, non_blocking=True) for each in tensors if each is not None
        )
        drawn = mosaic.Layout(*layout)
        images = self.render(pixels, starts, drawn, self.recipe.plan.size)
        return Batch(rotate(images, drawn.angle) if self.recipe.augmentation.rotate else images, targets)
