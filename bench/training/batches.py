"""Training batches, from the decoded cache to the device."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.data.dataset import Dataset
from bench.data.pixels.cache import GREY, READERS, PixelCache
from bench.training.augmentation import mixing, mosaic
from bench.training.augmentation.render import render, rotate
from bench.training.prefetch import Slot, prefetched, slots, upload
from bench.training.recipe import Augmentation, Recipe

# Data draws from streams of its own, so that every row of a table sees the same batches.
DATA_STREAM, ANCHOR_STREAM, MODEL_STREAM, MIXING_STREAM = 1, 2, 3, 4
PIXELS_AT_ONCE = 2**24

type Render = Callable[[Tensor, Tensor, mosaic.Layout, int], Tensor]


class Batch(NamedTuple):
    images: Tensor
    targets: Tensor


class Staged(NamedTuple):
    """A batch that the host has prepared."""

    draws: np.ndarray  # as `mosaic.packed` gives them
    targets: np.ndarray
    pixels: int  # how many were read for it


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
        self.resident: Tensor | None = None
        self.render: Render = render
        self.tuned_augment: Callable[..., dict[str, Tensor]] | None = None  # `augment`, compiled or replayed
        self._slots: Iterator[Slot] | None = None
        self._readers = ThreadPoolExecutor(1 if device.type == "cpu" else READERS)  # a CPU's cores are busy training

    def __len__(self) -> int:
        return math.ceil(len(self.cache.sizes) / self.recipe.plan.batch)

    def keep_on_device(self) -> None:
        """Stop streaming. The pixels go over in parts, since the host may have less memory than the device."""
        self._slots = None
        resident = torch.empty(int(self.cache.starts[-1]), 3, dtype=torch.uint8, device=self.device)
        for index, part in enumerate(resident.split(PIXELS_AT_ONCE)):
            pixels = self.cache.read_into(np.empty(part.shape, np.uint8), index * PIXELS_AT_ONCE)
            part.copy_(torch.from_numpy(pixels))
        self.resident = resident

    def epoch(self, epoch: int) -> Iterator[Batch]:
        plan, sizes = self.recipe.plan, self.cache.sizes
        rng = np.random.default_rng([self.seed, DATA_STREAM, epoch])
        groups = np.split(rng.permutation(len(sizes)), range(plan.batch, len(sizes), plan.batch))
        settings = self._settings_of(epoch)
        layouts = (mosaic.draw(samples, sizes, plan.size, settings, rng) for samples in groups)
        mixing_rng = np.random.default_rng([self.seed, MIXING_STREAM, epoch])

        def stage(layout: mosaic.Layout, slot: Slot) -> tuple[Staged, mixing.Mixing | None, Slot]:
            staged = self._stage(layout, plan.size, slot.on_host.numpy() if self.resident is None else None)
            if not (settings.mixup or settings.copy_paste):
                return staged, None, slot
            mix, targets = mixing.draw(staged.targets, len(layout.tiles), plan.size, settings, mixing_rng)
            return staged._replace(targets=targets), mix, slot

        for staged, mix, slot in prefetched(stage, ((layout, self._next_slot()) for layout in layouts)):
            streamed = [slot.send(staged.pixels)] if self.resident is None else []
            augment = self.tuned_augment or self.augment
            images = augment(upload(staged.draws, self.device), *streamed)["the images"]
            targets = upload(padded(staged.targets), self.device)
            slot.release()
            yield Batch(mixing.apply(images, mix) if mix else images, targets)

    def sample(self, count: int, size: int, render: Render = render) -> Batch:
        """A small batch to try a model on, from images that have boxes."""
        samples = np.resize(np.unique(self.labels.image), count)
        layout = mosaic.draw(samples, self.cache.sizes, size, self.recipe.augmentation, np.random.default_rng(0))
        room = np.empty((self._room_for(count), 3), np.uint8)
        staged = self._stage(layout, size, room)
        pixels, draws, targets = (
            torch.from_numpy(each).to(self.device) for each in (room, staged.draws, padded(staged.targets))
        )
        return Batch(render(pixels, *mosaic.unpacked(draws), size), targets)

    def augment(self, draws: Tensor, pixels: Tensor | None = None) -> dict[str, Tensor]:
        """From a batch's streamed pixels or, without them, from the resident ones."""
        pixels = self.resident if pixels is None else pixels
        assert pixels is not None
        starts, layout = mosaic.unpacked(draws)
        images = self.render(pixels, starts, layout, self.recipe.plan.size)
        return {"the images": rotate(images, layout.angle) if self.recipe.augmentation.rotate else images}

    def _settings_of(self, epoch: int) -> Augmentation:
        settings = self.recipe.augmentation
        is_closed = 0 < self.recipe.plan.epochs - epoch <= settings.close_mosaic
        return replace(settings, mosaic=0, mixup=0, copy_paste=0) if is_closed else settings

    def _room_for(self, samples: int) -> int:
        tiles = 4 if self.recipe.augmentation.mosaic else 1
        return 1 + samples * tiles * int(np.diff(self.cache.starts).max())

    def _next_slot(self) -> Slot:
        if self._slots is None:
            samples = min(self.recipe.plan.batch, len(self.cache.sizes))
            self._slots = slots(self._room_for(samples) if self.resident is None else 0, self.device)
        return next(self._slots).claim()

    def _stage(self, layout: mosaic.Layout, size: int, room: np.ndarray | None) -> Staged:
        """With a `room`, the rows that the batch shows are read into it, as a small cache of their own."""
        targets = mosaic.place_boxes(layout, self.labels, size)
        sources = self.cache.starts[layout.tiles]
        if room is None:
            return Staged(mosaic.packed(sources, layout), targets, pixels=0)

        layout, rows_skipped = mosaic.cropped(layout, size)
        sources = sources + rows_skipped * layout.tile_size[..., 0]
        lengths = layout.tile_size.prod(axis=2)
        ends = 1 + lengths.cumsum().reshape(lengths.shape)
        starts = ends - lengths
        room[0] = GREY
        list(self._readers.map(partial(self._read_tiles, room), starts, ends, sources))
        return Staged(mosaic.packed(starts, layout), targets, pixels=int(ends[-1, -1]))

    def _read_tiles(self, room: np.ndarray, starts: np.ndarray, ends: np.ndarray, sources: np.ndarray) -> None:
        for start, end, source in zip(starts, ends, sources, strict=True):
            if end > start:
                self.cache.read_into(room[start:end], source)
