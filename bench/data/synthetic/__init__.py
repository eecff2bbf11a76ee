"""Drawn air-to-ground imagery: a camera flies over land with cars, trucks and planes to find.

A flight is decided by the seed, its split and its number, so splits share no ground.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench.data.dataset import Image
from bench.data.formats import voc
from bench.data.pixels.images import save_picture
from bench.data.preparation.preset import Preset
from bench.data.synthetic.flight import Flight
from bench.data.synthetic.sprites import CLASSES
from bench.progress import track

__all__ = ["Preset", "write"]


def write(preset: Preset, folder: Path) -> None:
    """Make the preset's frames as a VOC folder."""
    for name in ("JPEGImages", "Annotations"):
        (folder / name).mkdir(parents=True)

    def fly(split: str, stream: int, number: int, frames: int) -> list[Image]:
        flight = Flight(preset, np.random.default_rng([preset.seed, stream, number]))
        images = []
        for step in range(frames):
            name = f"{split}_{number:05d}_{step:02d}"
            picture, boxes = flight.frame(step)
            image = Image(name, folder / "JPEGImages" / f"{name}.jpg", preset.size, preset.size, split)
            save_picture(picture, image.path)
            voc.write(folder / "Annotations" / f"{name}.xml", image, boxes, CLASSES)
            images.append(image)
        return images

    flights = [
        (split, stream, number, min(preset.frames_per_flight, frames - start))
        for stream, (split, frames) in enumerate(preset.splits().items())
        for number, start in enumerate(range(0, frames, preset.frames_per_flight))
    ]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        flown = track(pool.map(lambda flight: fly(*flight), flights), "Flying", len(flights))
        voc.write_lists(folder, [image for images in flown for image in images], CLASSES)
